"""Every way of holding a task's files gives the same store."""

import hashlib
import io
import pickle
import random
import shutil
import struct

import numpy as np
import pytest
from tasks import samples
from tasks.listops_interpreter import evaluate
from tasks.samples import HARD, under, write_tar, write_tree

from lra_bench.errors import InputError
from lra_bench.tasks import encode, load_task, prepare, prepare_all, sources, summary, task_spec
from lra_bench.tasks.readers import base


def fingerprints(source):
    return {data.spec.name: data.fingerprint for data in prepare_all(source=source)}


def first_pixels(split):
    return split.take(range(len(split))).tokens[:, 0].tolist()


def test_the_release_in_every_form(tmp_path):
    expected = fingerprints(write_tree(tmp_path / "inner", samples.inner_release()))
    assert list(expected) == ["listops", "retrieval", "pathfinder", "pathx"]
    files = samples.release()
    tree = write_tree(tmp_path / "tree", files)
    s4 = under("listops", samples.listops()) | under("aan", samples.aan())
    s4 |= under("pathfinder", {name: file for name, file in samples.inner_release().items() if "pathf" in name})
    forms = [
        write_tar(tmp_path / "lra_release.gz", files),
        write_tar(tmp_path / "lra_release", dict(reversed(files.items())), "w"),
        write_tar(tmp_path / "mixed.tar.xz", dict(random.Random(0).sample(list(files.items()), len(files))), "w:xz"),
        shutil.make_archive(tmp_path / "zipped", "zip", tree),
        tree,
        tree / "lra_release",
        write_tree(tmp_path / "s4", s4),
    ]
    for form in forms:
        assert fingerprints(form) == expected, form
    inner = tree / "lra_release/lra_release"
    for task, folder in [
        ("listops", "listops-1000"),
        ("retrieval", "tsv_data"),
        ("pathfinder", "pathfinder32"),
        ("pathx", f"pathfinder128/{HARD}"),
    ]:
        assert prepare(task, source=inner / folder).fingerprint == expected[task]


def test_all_tasks_come_from_one_pass_over_the_archive(tmp_path, monkeypatch):
    filler = {"lra_release/filler": random.Random(0).randbytes(1 << 20)}
    long_tables = under("lra_release/lra_release/listops-1000", samples.listops(rows=3000))
    archive = write_tar(tmp_path / "lra_release.gz", filler | samples.release() | long_tables)
    sizes = []
    monkeypatch.setattr(sources.Progress, "advance", lambda self, task, size: sizes.append(size))
    assert len(fingerprints(archive)) == 4
    assert 1 <= sum(sizes) / archive.stat().st_size < 1.5


def test_official_needs_the_layout_the_counts_and_the_benchmarks_variant(tmp_path, monkeypatch):
    tree = write_tree(tmp_path / "tree", samples.inner_release())
    assert {data.origin for data in prepare_all(source=tree)} == {"custom"}
    counts = {"listops": [4] * 3, "retrieval": [6] * 3, "pathfinder": [16, 2, 2], "pathx": [16, 2, 2]}
    monkeypatch.setattr(base, "OFFICIAL_EXAMPLES", counts)
    assert prepare("pathfinder", source=write_tree(tmp_path / "mine", samples.pathfinder())).origin == "custom"
    assert prepare("pathfinder", source=tree, difficulty="easy").origin == "custom"
    assert prepare("pathfinder", source=tree, side=64).origin == "custom"
    assert {data.origin for data in prepare_all(source=tree)} == {"official"}


def test_pathfinder_takes_its_variant_from_the_folder(tmp_path):
    tree = write_tree(tmp_path / "tree", samples.inner_release())
    large = prepare("pathfinder", source=tree / "pathfinder64")
    assert (large.spec.image_side, large.spec.length) == (64, 4096)
    assert prepare("pathfinder", source=tree / "pathfinder32/curv_baseline").train[0].tokens[1] == 1
    with pytest.raises(InputError, match="holds data for the task pathx"):
        prepare("pathfinder", source=tree / "pathfinder128")


def test_pathfinder_order_labels_and_both_kinds_of_metadata(tmp_path):
    files = samples.pathfinder()
    data = prepare("pathfinder", source=write_tree(tmp_path / "text", files))
    keys = {n: f"hardimgs/{n // 10}_sample_{n % 10}.png_{n % 10 + 1}" for n in range(20)}
    order = sorted(keys, key=lambda n: int(hashlib.md5(keys[n].encode()).hexdigest(), 16))
    assert [first_pixels(split) for split in (data.train, data.validation, data.test)] == [
        order[:16],
        order[16:18],
        order[18:],
    ]
    assert data.train.labels.tolist() == [n % 2 for n in order[:16]]
    for ending in (b"\r\n", b"\r"):
        saved = files | {"metadata/0.npy": files["metadata/0.npy"].replace(b"\n", ending)}
        assert prepare("pathfinder", source=write_tree(tmp_path / "saved", saved)).fingerprint == data.fingerprint
    for shard, kind in enumerate("SU"):
        array = io.BytesIO()
        np.save(array, np.array([row.split() for row in files[f"metadata/{shard}.npy"].splitlines()]).astype(kind))
        files[f"metadata/{shard}.npy"] = array.getvalue()
    assert prepare("pathfinder", source=write_tree(tmp_path / "arrays", files)).fingerprint == data.fingerprint


def test_unreadable_images_are_named_and_move_no_other_example(tmp_path, capsys):
    files = samples.pathfinder()
    whole = prepare("pathfinder", source=write_tree(tmp_path / "whole", files))
    lost = first_pixels(whole.train)[:4]
    names = [f"imgs/{n // 10}/sample_{n % 10}.png" for n in lost]
    files |= {names[0]: b"", names[1]: files[names[1]][:45], names[2]: samples.png(np.zeros((9, 9), np.uint8))}
    del files[names[3]]

    data = prepare("pathfinder", source=write_tree(tmp_path / "damaged", files))

    assert data.store.manifest.skipped == 4
    assert first_pixels(data.train) == first_pixels(whole.train)[4:]
    assert first_pixels(data.test) == first_pixels(whole.test)
    notices = capsys.readouterr().err
    for name, cause in zip(
        names, ["file is empty", "image is unreadable", "image is 9 × 9", "file is missing"], strict=True
    ):
        assert f"{name}: the {cause}" in notices


def test_retrieval_keeps_literals_and_stores_a_document_once(tmp_path):
    data = prepare("retrieval", source=write_tree(tmp_path / "aan", samples.aan()))
    assert samples.texts(data.validation)[4] == ("b'paper 1\\n'", 'b"it\'s eval 4"', 0)
    assert data.store.manifest.documents == 3 + 3 * 6


def test_imdb_as_archive_and_as_renamed_folder(tmp_path):
    data = prepare("text", source=write_tar(tmp_path / "a.tgz", samples.imdb() | {"aclImdb/test/pos/._1_7.txt": b"x"}))
    folder = (write_tree(tmp_path, samples.imdb()) / "aclImdb").rename(tmp_path / "reviews")
    assert prepare("text", source=folder).fingerprint == data.fingerprint
    assert [len(data.train), len(data.validation), len(data.test)] == [18, 2, 20]
    assert ("test pos review 3, café\x85 next", 1) in samples.texts(data.test)


def python2_pickle(records):
    """The opcodes that Python 2 wrote for CIFAR-10, where text and bytes are one type."""
    pixels = records[:, 1:].tobytes()
    return (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        + b"(K\x01K%cM\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R" % len(records)
        + b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T%s%stb"
        % (struct.pack("<I", len(pixels)), pixels)
        + b"U\x06labels](%seu." % b"".join(b"K%c" % label for label in records[:, 0].tolist())
    )


@pytest.mark.parametrize("protocol", [None, 2, 4, 5])
def test_cifar_pickles_equal_the_binary_files(tmp_path, protocol):
    def dumps(records):
        batch = {"data": np.asfortranarray(records[:, 1:]), "labels": records[:, 0].tolist()}
        return pickle.dumps(batch, protocol) if protocol else python2_pickle(records)

    pickles = under("cifar-10-batches-py", {name: dumps(each) for name, each in samples.cifar_records().items()})
    binary = prepare("image", source=write_tar(tmp_path / "binary.tar.gz", samples.cifar()))
    assert prepare("image", source=write_tar(tmp_path / "python.tar.gz", pickles)).fingerprint == binary.fingerprint
    assert (
        prepare("image", source=write_tree(tmp_path / "both", pickles | samples.cifar())).fingerprint
        == binary.fingerprint
    )


def test_encode_gives_what_the_readers_store(tmp_path):
    tree = write_tree(tmp_path / "tree", samples.inner_release())
    stored = {data.spec.name: data.train.take([0]) for data in prepare_all(source=tree)}
    number = stored["pathfinder"].tokens[0, 0]
    raw = {
        "listops": "[max 1 0]",
        "retrieval": ("b'paper 0\\n'", b'b"it\'s train 0"\n'),
        "pathfinder": tree / f"pathfinder32/{HARD}/imgs/{number // 10}/sample_{number % 10}.png",
    }
    for task, example in raw.items():
        tokens, lengths = encode(task_spec(task), [example])
        np.testing.assert_array_equal(tokens, stored[task].tokens)
        np.testing.assert_array_equal(lengths, stored[task].lengths)
    with pytest.raises(InputError, match="Example 2: the text is empty"):
        encode(task_spec("text"), ["fine", " "])
    with pytest.raises(InputError, match="takes 2 input"):
        encode(task_spec("retrieval"), ["alone"])


def test_real_imdb(shared_data):
    data = prepare("text", source=shared_data / "data/aclImdb.tar.gz")
    assert (data.origin, len(data.train), len(data.validation), len(data.test)) == ("official", 22_500, 2_500, 25_000)
    # The first review of `tfds.load("imdb_reviews", split="train")`, as TensorFlow's tutorials print it.
    assert bytes((data.train[0].tokens[:37] - 1).tolist()) == b"This was an absolutely terrible movie"
    assert summary.summarise(data, "train").length_quantiles["max"] == 13_704
    assert summary.summarise(data, "test").padding_share == pytest.approx(0.68, abs=0.005)


@pytest.mark.parametrize(
    "file, rows", [("data/listops_nyu.tsv.gz", 5000), ("reference/listops_official_generator.tsv", 200)]
)
def test_real_listops_rows_evaluate_to_their_labels(shared_data, file, rows):
    data = prepare("listops", source=shared_data / file)
    whole = load_task("listops", length=int(np.diff(data.store.offsets).max()))
    examples = [example for split in (whole.train, whole.validation, whole.test) for example in split]
    assert len(examples) == rows
    assert all(evaluate(tokens[:length]) == label for tokens, length, label in examples)


def test_real_pathfinder_metadata(shared_data, tmp_path):
    rows = (shared_data / "data/pathfinder32_metadata_rows.txt").read_bytes()
    files = samples.pathfinder(shards=1, each=60) | {"metadata/0.npy": rows}
    train = prepare("pathfinder", source=write_tree(tmp_path / HARD, files)).train
    assert train.labels.tolist() == [int(rows.splitlines()[n].split()[3]) for n in first_pixels(train)]
