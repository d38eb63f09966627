import gzip
import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from tasks.listops_interpreter import evaluate

from lra_bench.errors import InputError
from lra_bench.tasks.generators import listops
from lra_bench.tasks.generators.listops_language import CLOSE, MIN, TOKENS


def ids(text):
    return np.array([TOKENS.index(token) + 1 for token in text.split() if token not in "()"], dtype=np.uint8)


def depths(tokens):
    return np.cumsum((tokens >= MIN) & (tokens < CLOSE)) - np.cumsum(tokens == CLOSE)


def plain_tree(rng, depth=1):
    """The original's definition, a node at a time."""
    if depth == 10 or rng.random() > 0.25:
        yield rng.randint(1, 10)
    else:
        yield rng.randint(11, 14)
        for _ in range(rng.randint(2, 10)):
            yield from plain_tree(rng, depth + 1)
        yield CLOSE


@pytest.fixture(scope="module")
def rows():
    return list(listops.generate(10_000, 0))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("7", 7),
        ("[MAX 2 9 [MIN 4 7 ] 0 ]", 9),
        ("[MED 9 1 4 ]", 4),
        ("[MED 8 1 2 5 ]", 3),
        ("[SM 9 [SM 9 9 ] 5 ]", 2),
        pytest.param("[SM 1 " * 5003 + "] " * 5003, 3, id="deep"),
    ],
)
def test_evaluate(text, value):
    assert evaluate(ids(text)) == evaluate(ids(text).tolist()) == value


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        ([], "empty"),
        ([1, 0], "token 2 has id 0"),
        ([16], "token 1 has id 16"),
        (ids("[MAX 1 2 ] ]"), "at token 5 closes nothing"),
        (ids("[MAX 1 [MIN 2 3 ]"), "MAX' at token 1 is never closed"),
        (ids("[MAX 1 [SM ] ]"), "SM' at token 3 has no arguments"),
        (ids("[MAX 1 2 ] 3"), "token 5 follows the end"),
    ],
)
def test_a_malformed_expression_names_its_cause(tokens, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(tokens)


def test_any_sequence_has_a_value_or_a_cause():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        tokens = rng.choice([1, 8, 11, 13, 14, 15, 15], size=rng.integers(1, 8))
        depth = depths(tokens)
        empty_operator = ((np.diff(depth, prepend=0)[:-1] == 1) & (tokens[1:] == CLOSE)).any()
        if depth[-1] == 0 and (depth[:-1] > 0).all() and not empty_operator:
            assert 0 <= evaluate(tokens) <= 9
        else:
            with pytest.raises(ValueError, match="token"):
                evaluate(tokens)


def test_evaluate_reproduces_both_sample_files(shared_data):
    official = (shared_data / "reference/listops_official_generator.tsv").read_text().splitlines()[1:]
    first = gzip.decompress((shared_data / "data/listops_nyu.tsv.gz").read_bytes()).decode().splitlines()
    samples = [line.split("\t") for line in official] + [line.split("\t")[::-1] for line in first]
    assert len(samples) == 5200
    assert [evaluate(ids(text)) for text, _ in samples] == [int(label) for _, label in samples]


def test_labels_and_lengths_agree_with_2000_rows_of_the_original_generator(rows):
    original_labels = [339, 194, 149, 149, 195, 187, 156, 133, 171, 327]
    assert stats.chi2_contingency([original_labels, np.bincount([label for _, label in rows])]).pvalue > 0.01
    lengths = np.array([len(tokens) for tokens, _ in rows])
    assert (lengths.min(), lengths.max()) == (501, 1999)
    for share, original in {0.05: 532, 0.25: 682, 0.5: 942.5, 0.75: 1314, 0.95: 1807}.items():
        standard_error = np.sqrt(share * (1 - share) * (1 / 2000 + 1 / len(rows)))
        assert (lengths <= original).mean() == pytest.approx(share, abs=3 * standard_error)


def test_the_first_token_is_the_shortcut_it_is_in_the_original(rows):
    counts = np.zeros((CLOSE, 10))
    for tokens, label in rows:
        counts[tokens[0], label] += 1
    assert counts.max(axis=1).sum() / len(rows) == pytest.approx(0.371, abs=0.03)


@pytest.fixture(scope="module")
def plain_trees():
    rng = random.Random(0)
    return [np.fromiter(plain_tree(rng), int) for _ in range(12_000)]


@pytest.mark.parametrize(("low", "high"), [(10, 150), (100, 1000), (800, 5000)], ids=["short", "untilted", "long"])
def test_shapes_follow_the_plain_definition(plain_trees, low, high):
    plain = [tokens for tokens in plain_trees if low < len(tokens) < high]
    fast = [tokens for tokens, _ in listops.generate(2000, 0, min_length=low, max_length=high)]
    assert len(plain) > 500
    for measure in (
        len,
        lambda tokens: depths(tokens).mean(),
        lambda tokens: (tokens == CLOSE).mean(),
        lambda tokens: depths(tokens).argmax() / len(tokens),
        lambda tokens: tokens.mean(),
    ):
        assert stats.ks_2samp(list(map(measure, plain)), list(map(measure, fast)), method="asymp").pvalue > 0.001


@pytest.mark.parametrize(("low", "high"), [(0, 12), (99, 101), (500, 2000), (16_000, 16_385), (100_000, 200_000)])
def test_rows_are_in_range_and_rightly_labelled(low, high):
    for tokens, label in listops.generate(max(2, 60_000 // (high + 200)), 3, min_length=low, max_length=high):
        assert tokens.dtype == np.uint8
        assert low < len(tokens) < high
        assert depths(tokens).max() <= 9
        assert evaluate(tokens) == label


def test_a_range_can_be_used_up_and_no_more():
    rows = list(listops.generate(4400, 0, min_length=0, max_length=6))
    assert Counter(map(len, {bytes(tokens) for tokens, _ in rows})) == {4: 400, 5: 4000}
    with pytest.raises(InputError, match="Only 4,400 distinct"):
        listops.generate(4401, 0, min_length=0, max_length=6)


def test_counts_include_nested_expressions():
    assert listops.count_expressions(7)[7] == 4 * 10**5 + 4 * 2 * 10 * 400


@pytest.mark.parametrize(
    ("low", "high", "cause"),
    [(500, 501, "No ListOps"), (2000, 500, "No ListOps"), (0, 4, "No ListOps"), (5, 10**9, "at most 1,048,576")],
)
def test_impossible_ranges_are_refused(low, high, cause):
    with pytest.raises(InputError, match=cause):
        listops.generate(1, 0, min_length=low, max_length=high)
