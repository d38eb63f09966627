"""Reading a sweep from gin: what it covers, the settings that it fixes and those that it varies."""

import typing
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from lra_bench import registry
from lra_bench.bindings import SHIPPED, Binding, Reader
from lra_bench.errors import InputError, unknown_name
from lra_bench.specs import PROFILE_LENGTHS, Count, Natural, Positive, Workload
from lra_bench.sweeps.axes import KINDS, Axis, Cases, Draw, Grid

T = TypeVar("T")
Some = Annotated[tuple[T, ...], Meta(min_length=1)]
Line = Annotated[str, Meta(pattern=r"\A[^\r\n]+\Z")]
"""A line break would end an #SBATCH comment and start a command."""


@dataclass(frozen=True)
class SweepSpec:
    name: Line
    kind: Literal["train", "profile"] = "train"
    tasks: Some[str] = ()
    encoders: Some[str] = ()
    presets: Some[str] = ("standard",)
    samples: Count | None = None
    search_seed: Natural = 0
    seeds: Some[Natural] = ()
    steps: Count | None = None
    lengths: Some[Count] = PROFILE_LENGTHS
    workloads: Some[Workload] = ("architecture",)
    time_limit: Positive | None = None


@dataclass(frozen=True)
class SlurmSpec:
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    gpus: Natural = 1
    cpus: Count = 4
    memory_gb: Count | None = None
    minutes: Count = 240
    warning_seconds: Count = 120
    """How long before its time limit a job is told to save and requeue itself."""
    most_requeues: Natural = 20
    """After time limits. Pre-emptions are not counted."""
    most_parallel: Count = 64
    setup: tuple[str, ...] = ()
    """Shell commands that run before the job, such as `module load cuda`."""
    options: dict[Line, Line | int | Literal[True]] = field(default_factory=dict)
    """Further sbatch options, by their long names."""


ONLY_FOR = {"train": ("seeds", "steps"), "profile": ("lengths", "workloads", "time_limit")}
SET_BY_THE_SWEEP = {"train": ("Training.seed", "Sweep.seeds"), "profile": ("Task.length", "Sweep.lengths")}


@dataclass(frozen=True)
class Definition:
    sweep: SweepSpec
    slurm: SlurmSpec
    statements: Sequence[Binding | Axis]
    """In the order written, so that a later one wins."""
    expected: Sequence[Binding]
    """Those that some run must take, or else they are a mistake."""


def shipped_sweeps() -> list[str]:
    return sorted(path.stem for path in (SHIPPED / "sweeps").glob("*.gin"))


def find_sweep(file: str | Path) -> Path:
    path = Path(file).expanduser()
    if path.is_file() or path.parent not in (Path(), Path("gin", "sweeps")):
        return path
    if (name := path.name.removesuffix(".gin")) not in shipped_sweeps():
        raise InputError(f"There is no file {path}. {unknown_name('shipped sweep', name, shipped_sweeps())}")
    return SHIPPED / "sweeps" / f"{name}.gin"


def read_definition(
    file: str | Path, gin_files: Sequence[str | Path], lines: Sequence[str], flags: Sequence[Binding]
) -> Definition:
    path, reader = find_sweep(file), Reader()
    in_files = reader.files([path, *map(Path, gin_files)])
    arguments = reader.arguments(lines)
    written = [*in_files, *arguments]
    everything = [*written, *flags]
    cases = [binding for binding in everything if binding.target == "Sweep.cases"]
    sweep = _checked_sweep(
        _section(SweepSpec, "Sweep", [each for each in everything if each not in cases], name=path.stem), written, path
    )
    statements: list[Binding | Axis] = [
        _statement(binding, sweep)
        for binding in everything
        if binding.section not in ("Sweep", "Slurm") or binding in cases[-1:]
    ]
    # An axis that is written again replaces the first, and does not multiply it.
    latest = {each.target: each for each in statements if isinstance(each, Grid | Draw)}
    statements = [each for each in statements if not isinstance(each, Grid | Draw) or latest[each.target] is each]
    draws = [each for each in statements if isinstance(each, Draw)]
    if draws and not sweep.samples:
        raise InputError(f"{draws[0].binding.source}: a random search needs Sweep.samples, the number of draws.")
    if sweep.samples and not draws:
        raise InputError(f"{path}: Sweep.samples is set, but no setting is drawn. Write log_uniform/Section.field = …")

    # A sweep cut down to some of its tasks or encoders may well have settings for the others.
    narrowed = any(sum(each.target == name for each in everything) > 1 for name in ("Sweep.tasks", "Sweep.encoders"))
    swept = [binding for each in statements if isinstance(each, Axis) and not narrowed for binding in each.bindings()]
    given = [each for each in statements if isinstance(each, Binding) and each in arguments]
    return Definition(sweep, _section(SlurmSpec, "Slurm", everything), statements, [*swept, *given])


def _section(spec: type[T], section: str, bindings: Sequence[Binding], **values: Any) -> T:
    types = typing.get_type_hints(spec, include_extras=True)
    for binding in (binding for binding in bindings if binding.section == section):
        if binding.scopes:
            raise InputError(f"{binding.source}: {section}.{binding.field} is for the whole sweep and takes no scope.")
        if binding.field not in types:
            known = [*types, *["cases"] * (spec is SweepSpec)]
            raise InputError(f"{binding.source}: {unknown_name(f'{section} setting', binding.field, known)}")
        try:
            values[binding.field] = msgspec.convert(binding.value, types[binding.field])
        except msgspec.ValidationError as error:
            raise InputError(f"{binding.source}: {binding.target} = {binding.value!r}: {error}.") from None
    return spec(**values)


def _checked_sweep(sweep: SweepSpec, written: Sequence[Binding], path: Path) -> SweepSpec:
    other = "profile" if sweep.kind == "train" else "train"
    for binding in written:
        if binding.section == "Sweep" and binding.field in ONLY_FOR[other]:
            raise InputError(f"{binding.source}: {binding.target} is for a sweep with Sweep.kind = {other!r}.")
    if not (sweep.tasks and sweep.encoders):
        raise InputError(f"{path}: a sweep needs both Sweep.tasks = ['text', …] and Sweep.encoders = ['fnet', …].")
    sweep = replace(sweep, encoders=tuple(registry.with_all_spelt_out(sweep.encoders)))
    # `make` passes --steps and --seed to any sweep. They would only give a profile's cells new ids.
    return replace(sweep, seeds=(), steps=None) if sweep.kind == "profile" else sweep


def _statement(binding: Binding, sweep: SweepSpec) -> Binding | Axis:
    kinds = [scope for scope in binding.scopes if scope in KINDS]
    plain = replace(binding, scopes=tuple(scope for scope in binding.scopes if scope not in KINDS))
    if len(kinds) > 1:
        raise InputError(f"{binding.source}: choose one of {' and '.join(kinds)}.")
    axis: Axis
    if binding.section == "Sweep":
        axis = Cases(binding)
    elif not kinds:
        return binding
    else:
        axis = Grid(plain) if kinds == ["grid"] else Draw(plain, kinds[0], sweep.search_seed)
    setting, instead = SET_BY_THE_SWEEP[sweep.kind]
    if any(f"{each.section}.{each.field}" == setting for each in axis.bindings()):
        raise InputError(f"{binding.source}: vary {setting} with {instead}.")
    return axis
