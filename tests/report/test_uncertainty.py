import numpy as np
import pytest
from report.synthetic import answers, run, save
from scipy import stats

import lra_bench
from lra_bench.report import formats
from lra_bench.report.schema import parse
from lra_bench.report.sections import build_sections
from lra_bench.report.uncertainty import gap_p, paired_p, wilson_interval


@pytest.mark.parametrize(("right", "examples"), [(0, 10), (10, 10), (1, 1), (7, 41), (16_600, 25_000)])
def test_the_interval_is_scipy_s(right, examples):
    expected = stats.binomtest(right, examples).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson_interval(right / examples, examples), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_the_paired_test_is_scipy_s_sign_test(seed):
    random = np.random.default_rng(seed)
    first, second = random.random((2, random.choice([9, 300, 25_000]))) < [[0.6], [0.61]]
    expected = stats.binomtest(int((first & ~second).sum()), int((first ^ second).sum())).pvalue
    assert paired_p(first, second) == pytest.approx(expected, rel=1e-8)
    assert paired_p(first, first) == 1


@pytest.mark.parametrize(("seeds", "spread"), [((2, 3), 0.0), ((3, 3), 0.05), ((1, 4), 0.05), ((5, 1), 0.0)])
def test_over_seeds_the_weaker_of_two_scipy_tests_counts(seeds, spread):
    random = np.random.default_rng(sum(seeds))
    first, second = (random.random((n, 2000)) < random.normal(0.7 + n / 100, spread, (n, 1)) for n in seeds)
    over_examples = stats.ttest_rel(first.mean(0), second.mean(0)).pvalue
    over_seeds = stats.ttest_ind(first.mean(1), second.mean(1), equal_var=1 in seeds).pvalue
    assert gap_p(list(first), list(second)) == pytest.approx(max(over_examples, over_seeds))


def tables(*records):
    section = build_sections(map(parse, records))[0]
    return section, {table.name: table for table in section.tables}


def bold_rows(*records):
    return [row[0].text for row in tables(*records)[1]["accuracy"].rows if row[1].bold]


def test_only_a_clear_winner_is_bold():
    rival = run(encoder="linear", accuracy=0.70)
    assert bold_rows(run(accuracy=0.75), rival) == ["fnet"]
    assert bold_rows(run(accuracy=0.703), rival) == []
    assert bold_rows(run(accuracy=0.75)) == []
    assert bold_rows(run(accuracy=0.72), run(accuracy=0.80, seed=1), rival) == []
    assert bold_rows(run(accuracy=0.75, shortcuts={"first_token": answers(0.8)}), rival) == ["first token"]
    section, found = tables(run(accuracy=0.75), rival)
    assert "| **75.00** (n=1) |" in formats.markdown_grid(found["accuracy"])
    assert r"\textbf{75.00}" in formats.as_latex(section, found["accuracy"])


def test_shortcuts_are_rows_and_marks_say_what_to_doubt():
    shared = {"shortcuts": {"majority": answers(0.5), "token_counts": answers(0.66)}, "transformer_parameters": 1000}
    _, found = tables(
        run(encoder="transformer", training={"pretraining_steps": 500}, pretraining_seconds=20.0, **shared),
        run(encoder="fnet", accuracy=0.662, parameters=1100, **shared),
        run(encoder="linear", accuracy=0.6, parameters=1101, **shared),
    )
    assert [(str(name), score.text) for name, score in found["accuracy"].rows] == [
        ("transformer", "70.00§"),
        ("fnet", "66.20†"),
        ("linear", "60.00†‡"),
        ("majority (shortcut)", "50.00"),
        ("token counts (shortcut)", "66.00"),
    ]
    assert list(map(str, found["standing"].rows[0][3:])) == [
        "69.1 to 70.9",
        "+4.00 (p<0.001)",
        "1,000 (1.00×)",
        "2.0 (500 + 1,000 steps)",
    ]
    assert "token_counts,shortcut,text,66," in formats.as_csv(found["accuracy"].data)


def test_compare_needs_two_scores_on_the_same_examples(tmp_path):
    records = [run(), run(accuracy=0.75, seed=1), run("image"), run(status="diverged")]
    paths = [save(tmp_path, records) / "train" / f"{record['run_id']}.record.json" for record in records]
    outcome = lra_bench.compare(*paths[:2])
    assert outcome["differ"]
    assert outcome["runs"][1]["alone_right"] - outcome["runs"][0]["alone_right"] == 500
    for other, cause in [(paths[2], "same test examples"), (paths[3], "no test score"), (tmp_path, "not a readable")]:
        with pytest.raises(lra_bench.InputError, match=cause):
            lra_bench.compare(paths[0], other)
