import dataclasses
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tasks import samples

from lra_bench.errors import InputError
from lra_bench.specs import TaskSpec
from lra_bench.tasks import TaskData, load_task, prepare, task_names, task_spec
from lra_bench.tasks.drafts import Contents, workspace


def store(folder, examples, origin="custom", name="text"):
    with workspace(folder) as space:
        draft = space.draft()
        rows = [(*map(draft.add, documents), label) for *documents, label in examples]
        spec = TaskSpec(name, 257, 2, 8, len(rows[0]) - 1)
        splits = {"train": rows, "validation": rows[:1], "test": rows[-1:]}
        return space.publish([(draft, Contents(spec, splits, origin, "a test"))])[0]


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(st.data(), st.sampled_from([1, 2]), st.integers(1, 30))
def test_batches_are_the_bytes_plus_one_cut_and_padded(data_dir, data, documents, length):
    example = st.tuples(*[st.binary(min_size=1, max_size=20)] * documents, st.integers(0, 1))
    examples = data.draw(st.lists(example, min_size=1, max_size=6))
    indices = data.draw(st.lists(st.integers(0, len(examples) - 1), min_size=1, max_size=8))
    split = TaskData(store(data_dir, examples), length).train

    batch = split.take(indices)

    chosen = [examples[index] for index in indices]
    tokens = [[([byte + 1 for byte in text] + [0] * length)[:length] for text in row[:-1]] for row in chosen]
    lengths = [[min(len(text), length) for text in row[:-1]] for row in chosen]
    assert batch.tokens.tolist() == (tokens if documents == 2 else [row[0] for row in tokens])
    assert batch.lengths.tolist() == (lengths if documents == 2 else [row[0] for row in lengths])
    assert split.lengths[indices].tolist() == lengths
    assert batch.labels.tolist() == [row[-1] for row in chosen]
    assert all(field.dtype == np.int32 for field in batch)


def test_a_pass_gives_every_example_once_in_the_seeds_order(data_dir):
    split = TaskData(store(data_dir, [(bytes([n]), 0) for n in range(50)])).train

    def order(seed):
        return [token - 1 for batch in split.batches(16, seed) for token in batch.tokens[:, 0].tolist()]

    assert order(None) == sorted(order(0)) == list(range(50))
    assert order(0) == order(0) != order(1)
    assert [example.tokens[0] - 1 for example in split] == list(range(50))


def test_a_split_pickles_without_its_documents(data_dir):
    split = TaskData(store(data_dir, [(bytes([n]) * 20_000, 1) for n in range(5)]), 16_384).train
    pickled = pickle.dumps(split)
    assert len(pickled) < 1000
    assert pickle.loads(pickled)[3].tokens.tolist() == [4] * 16_384


def test_real_data_outranks_newer_generated_data(data_dir):
    made = {}
    for text, origin, used in [
        (b"a", "generated", b"a"),
        (b"b", "generated", b"b"),
        (b"a", "generated", b"a"),
        (b"c", "custom", b"c"),
        (b"d", "official", b"d"),
        (b"e", "custom", b"d"),
        (b"f", "generated", b"d"),
        (b"d", "custom", b"d"),
    ]:
        made[text] = store(data_dir, [(text, 0)], origin).manifest.fingerprint
        assert load_task("text").fingerprint == made[used]
    assert load_task("text").origin == "official"
    assert load_task("text", fingerprint=made[b"b"]).origin == "generated"
    with pytest.raises(InputError, match="no text data with the fingerprint 00ff"):
        load_task("text", fingerprint="00ff")


def test_the_fingerprint_follows_tokens_labels_and_order(data_dir):
    variants = [[(b"ab", 0), (b"c", 1)], [(b"a", 0), (b"bc", 1)], [(b"ab", 1), (b"c", 1)], [(b"c", 1), (b"ab", 0)]]
    assert len({store(data_dir, rows).manifest.fingerprint for rows in variants}) == len(variants)


def test_missing_data_and_unknown_names_say_what_to_do():
    with pytest.raises(InputError, match="lra-bench data listops --generate"):
        load_task("listops")
    with pytest.raises(InputError, match="Did you mean 'pathx'"):
        task_spec("path-x")
    assert task_names() == ["listops", "text", "retrieval", "image", "pathfinder", "pathx"]
    assert dataclasses.astuple(task_spec("pathx")) == ("pathx", 256, 2, 16384, 1, 128)


@pytest.mark.parametrize("kept", [slice(0), slice(-1), slice(8, None)])
def test_a_damaged_store_is_named_and_can_be_prepared_again(data_dir, kept):
    path = store(data_dir, [(b"some text", 0)]).path
    path.write_bytes(path.read_bytes()[kept])
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        load_task("text")
    store(data_dir, [(b"some text", 0)])
    assert len(load_task("text").train) == 1


def test_drafts_of_a_dead_process_are_removed_and_live_ones_kept(data_dir):
    abandoned = samples.write_tree(data_dir / ".drafts" / "dead", {"draft": b"x"})
    with workspace(data_dir) as first:
        live = first.draft()
        with workspace(data_dir):
            assert live.path.exists() and not abandoned.exists()
    assert not list((data_dir / ".drafts").iterdir())


def test_records_learn_how_data_was_generated(tmp_path):
    data = prepare("pathfinder", generate=True, difficulty="easy", examples=20, seed=3, workers=1, data_dir=tmp_path)
    assert data.record_fields()["data_generator"] == "20 examples from the generator, seed 3, difficulty easy"


def test_loading_imports_no_framework():
    prepare("listops", generate=True, examples=10, min_length=5, max_length=50, workers=1)
    code = (
        "import sys, lra_bench; next(lra_bench.load_task('listops').train.batches(2));"
        "print({'jax', 'tensorflow', 'pandas', 'PIL', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ, text=True).strip() == "set()"


def test_a_split_is_a_pytorch_dataset(data_dir):
    loading = pytest.importorskip("torch.utils.data")
    split = TaskData(store(data_dir, [(b"a" * n, b"b", n % 2) for n in range(1, 7)])).train
    (batch,) = loading.DataLoader(split, batch_size=6, num_workers=1, multiprocessing_context="spawn")
    for field, expected in zip(batch, split.take(range(6)), strict=True):
        np.testing.assert_array_equal(field.numpy(), expected)
