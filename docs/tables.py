"""Fill the tables of measured figures in the README and docs/ from the records in results/. Run by `make results`.

A page holds `<!-- table: NAME -->` and `<!-- end -->` lines, and the function NAME below gives what goes between them.
"""

import json
import re
import runpy
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

import lra_bench
from lra_bench.files import write_atomically
from lra_bench.registry import BUILT_IN
from lra_bench.report.text import MISSING, listed, significant
from lra_bench.specs import PROFILE_LENGTHS

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "results"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOT = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->\n)", re.DOTALL)
LENGTHS = [f"{length:,}" for length in PROFILE_LENGTHS]
NAMES = {"transformer": "Transformer", "fnet": "FNet", "performer": "Performer", "linear": "Linear"}


@cache
def _records() -> pd.DataFrame:
    frame = lra_bench.load_results(RESULTS)
    return frame.assign(train_ms=1000 / frame.train_steps_per_s)


def _swept(sweep: str) -> pd.DataFrame:
    """The records that this sweep holds, whichever others hold them too."""
    frame = _records().query("kind in ('train', 'profile')")
    earlier = frame.earlier_sweeps.map(lambda marks: isinstance(marks, list) and sweep in [m["name"] for m in marks])
    return frame[(frame["sweep.name"] == sweep) | earlier]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], note: str) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{note}\n"


def _timed_on(cells: pd.DataFrame) -> str:
    """Timings of different setups must not meet in a ratio."""
    ((hardware, dtype, batch),) = set(zip(cells.hardware, cells.dtype, cells.batch_size, strict=True))
    return f"Ours: {hardware}, {dtype}, batch {batch:.0f}, synthetic rows."


def _by_length(cells: pd.DataFrame, field: str) -> pd.Series:
    return cells.set_index("length")[field].reindex(PROFILE_LENGTHS)


def _times(ratio: float) -> str:
    return MISSING if pd.isna(ratio) else f"{significant(ratio, 2)}×"


def headline() -> str:
    cases = json.loads((RESULTS / "benchmarks/targets-cpu-float32.json").read_text())
    rounds = {case["encoder"]: case["rounds"] for case in cases if (case["task"], case["length"]) == ("text", 1024)}

    ratios = runpy.run_path(str(ROOT / "benchmarks/speed.py"))["ratios"]
    medians = {encoder: pd.DataFrame(map(ratios, rounds[encoder])).median() for encoder in NAMES}
    device = rounds["transformer"][0]["training"]["device"]
    return _table(
        ["Times as fast", *NAMES.values()],
        ([row, *(f"{medians[encoder][row.lower()]:.1f}" for encoder in NAMES)] for row in ("Training", "Inference")),
        f"Against the fastest of PyTorch, `torch.compile` and plain Flax, on {device['cores']} cores of an"
        f" {device['name']} in float32, at Text's sizes and length 1,024.",
    )


def targets() -> str:
    return (RESULTS / "benchmarks/targets-cpu-float32.md").read_text()


def every_encoder() -> str:
    cells, rows = _swept("every_encoder"), []
    for name, encoder in BUILT_IN.items():
        own = cells.query("encoder == @name")
        time, memory, flops = (_by_length(own, field) for field in ("train_ms", "peak_memory_bytes", "flops_per_step"))
        growth = [_times(figure[8192] / figure[2048]) for figure in (time, memory)]
        rows.append([f"`{name}`", encoder.cost, f"{flops[4096] / time[4096] / 1e6:.0f}", *growth])
    header = ["Encoder", "Cost", "GFLOP/s at 4,096", "Growth in time", "In memory"]
    return _table(header, rows, _timed_on(cells))


def noise() -> str:
    rates = _swept("every_encoder").matmul_flops_per_s.dropna() / 1e9
    return (
        f"The same large matrix product, timed in each of those {len(rates)} cells, ran at {rates.min():.0f} to"
        f" {rates.max():.0f} GFLOP/s, and at {rates.quantile(0.05):.0f} to {rates.quantile(0.95):.0f} in nine of ten.\n"
        "Memory and FLOPs are counted, and do not vary.\n"
    )


def _fnet_against_length(field: str, paper: dict[str, list[str]], *, as_speed: bool) -> str:
    cells, rows = _swept("fnet_speed"), []
    fnet = _by_length(cells.query("encoder == 'fnet'"), field)
    for rival, published in paper.items():
        shares = fnet / _by_length(cells.query("encoder == @rival"), field)
        rows.append([NAMES[rival], "Published", *published])
        rows.append([NAMES[rival], "Ours", *map(_times, 1 / shares if as_speed else shares)])
    return _table(
        ["Against", "", *LENGTHS], rows, f"Published: 8 × V100, where `oom` is the rival's. {_timed_on(cells)}"
    )


def fnet_training() -> str:
    paper = {
        "transformer": ["2.0×", "2.3×", "3.2×", "oom", "oom", MISSING],
        "performer": ["1.5×", "1.6×", "1.6×", "1.8×", "2.0×", MISSING],
    }
    return _fnet_against_length("train_ms", paper, as_speed=True)


def fnet_inference() -> str:
    paper = {
        "transformer": ["1.5×", "2.3×", "3.4×", "5.7×", "oom", "oom"],
        "performer": ["1.4×", MISSING, "1.4×", "1.4×", "1.4×", "1.5×"],
    }
    return _fnet_against_length("inference_ms", paper, as_speed=True)


def fnet_memory() -> str:
    paper = {
        "transformer": ["0.50×", MISSING, "0.18×", "oom", "oom", MISSING],
        "performer": ["0.73×", MISSING, "0.71×", "0.71×", "0.71×", MISSING],
    }
    return _fnet_against_length("peak_memory_bytes", paper, as_speed=False)


def fnet_attention() -> str:
    cells = _swept("fnet_attention")
    fnet, stored = cells[cells.encoder == "fnet"], cells[cells.kernel == "plain"]
    memory, time = (_by_length(fnet, each) / _by_length(stored, each) for each in ("peak_memory_bytes", "train_ms"))
    rows = [["FNet's memory", *map(_times, memory)], ["FNet's training speed", *map(_times, 1 / time)]]
    return _table(["Against stored attention", *LENGTHS], rows, _timed_on(cells))


def _mixers_alone() -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    cells = _swept("fnet_mixers")
    by_mixer = cells.groupby(cells["spec.encoder.options.transform"].fillna(cells.encoder))
    return cells, {str(name): _by_length(own, "train_ms") for name, own in by_mixer}


def fnet_matrices() -> str:
    cells, ms = _mixers_alone()
    rows = [
        ["Published: whole model, TPU v3", MISSING, MISSING, "0.52×", "0.53×", "1.0×", MISSING],
        ["Ours: the mixer alone", *map(_times, ms["matrices"] / ms["fft"])],
    ]
    return _table(["FFT against matrices", *LENGTHS], rows, _timed_on(cells))


def fnet_mixers() -> str:
    cells, ms = _mixers_alone()
    mixers = {"fft": "FNet by FFT", "matrices": "FNet by matrices", "linear": "Linear"}
    rows = [[title, *map(_times, ms["transformer"] / ms[name])] for name, title in mixers.items()]
    return _table(["Ours, at Text's sizes", *LENGTHS], rows, _timed_on(cells))


def fnet_base() -> str:
    cells = _swept("fnet_base_speed")
    layers = cells["spec.encoder.options.attention_layers"].fillna(0)
    costs = cells.set_index(["workload", "encoder", layers])[["train_ms", "flops_per_step"]]
    paper = {
        "Fourier sublayer alone": ("mixer", "fnet", 0, "12.2×"),
        "Linear sublayer alone": ("mixer", "linear", 0, "3.7×"),
        "FNet": ("architecture", "fnet", 0, "1.8×"),
        "Linear": ("architecture", "linear", 0, "1.5×"),
        "Hybrid, 2 attention layers of 12": ("architecture", "fnet_hybrid", 2, "1.5×"),
        "Hybrid, 4 of 12": ("architecture", "fnet_hybrid", 4, MISSING),
        "Hybrid, 6 of 12": ("architecture", "fnet_hybrid", 6, MISSING),
    }
    rows = [
        [title, published, *map(_times, costs.loc[workload, "transformer", 0] / costs.loc[workload, encoder, count])]
        for title, (workload, encoder, count, published) in paper.items()
    ]
    note = f"Published: GPUs. {_timed_on(cells)}"
    return _table(["Training speed against attention", "Published", "Ours", "By FLOPs"], rows, note)


def _percent(shares: pd.Series) -> str:
    spread = f" ± {100 * shares.std():.1f}" if len(shares) > 1 else ""
    return f"{100 * shares.mean():.1f}{spread}"


def _trained_on(runs: pd.DataFrame) -> str:
    ((hardware, preset),) = set(zip(runs.hardware, runs.preset, strict=True))
    seeds = sorted(set(runs.seed.astype(int)))
    return f"Ours: {hardware}, preset `{preset}`, {'seeds' if len(seeds) > 1 else 'seed'} {listed(seeds)}."


def fnet_hybrid() -> str:
    runs = _swept("fnet_hybrid")
    layers, place = (runs[f"spec.encoder.options.{option}"] for option in ("attention_layers", "placement"))
    variants = {
        "None: FNet": ("48.6", runs.encoder == "fnet"),
        "A sixth, at the top": ("52.6", (layers == 1) & (place == "top")),
        "A third, at the top": ("53.9", (layers == 2) & (place == "top")),
        "Half, at the top": ("54.6", (layers == 3) & (place == "top")),
        "All: the Transformer": (MISSING, runs.encoder == "transformer"),
        "Two, at the top": ("52.6", (layers == 2) & (place == "top")),
        "Two, spread out": ("50.9", place == "mixed"),
        "Two, in the middle": ("49.9", place == "middle"),
        "Two, at the bottom": ("49.7", place == "bottom"),
    }
    rows = [
        [title, published, _percent(runs[own].test_accuracy), significant(runs[own].train_steps_per_s.mean(), 2)]
        for title, (published, own) in variants.items()
    ]
    header = ["Layers with attention", "Published: masked words, %", "Ours: IMDb, %", "Our steps/s"]
    return _table(header, rows, f"Published: 12 layers of width 768. {_trained_on(runs)}")


def pretraining() -> str:
    runs = _swept("pretraining")
    minutes = (runs.train_seconds + runs.pretraining_seconds.fillna(0)) / 60
    rows = [
        [f"{steps:.0f}", _percent(own.test_accuracy), f"{minutes[own.index].mean():.1f}"]
        for steps, own in runs.groupby("spec.training.pretraining_steps")
    ]
    return _table(["Pretraining steps", "Test accuracy, %", "Minutes"], rows, _trained_on(runs))


def short_runs() -> str:
    runs = pd.concat([_swept("quick_real"), _swept("quick_generated")]).query("encoder == 's4d'")
    recipes = {
        "text": ("IMDb", "80% in 10 minutes"),
        "image": ("A CIFAR-10 sample of 11,000", MISSING),
        "pathfinder": ("200,000 generated images, easy", "70% in 30 minutes"),
    }
    rows = []
    for task, (data, target) in recipes.items():
        own = runs[runs.task == task]
        rows.append([f"`{task}`", data, _percent(own.test_accuracy), f"{own.train_seconds.mean() / 60:.1f}", target])
    header = ["`train TASK s4d --preset quick`", "Data", "Test accuracy, %", "Minutes", "Our target"]
    return _table(header, rows, _trained_on(runs))


def filled(page: Path) -> str:
    return SLOT.sub(lambda slot: slot[1] + globals()[slot[2]]() + slot[3], page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        write_atomically(page, filled(page))
