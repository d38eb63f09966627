"""From gin files and bindings to a checked, frozen `RunSpec`."""

import json
import math
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from lra_bench import records, registry
from lra_bench.bindings import SHIPPED, Binding, Reader
from lra_bench.catalog import TASKS
from lra_bench.errors import InputError, unknown_name
from lra_bench.registry.options import require_annotated
from lra_bench.specs import ComputeSpec, Count, EncoderSpec, ModelSpec, OptimizerSpec, RunSpec, TaskSpec, TrainingSpec

SECTIONS = {"Model": ModelSpec, "Optimizer": OptimizerSpec, "Training": TrainingSpec, "Compute": ComputeSpec}
FIELD_TYPES = {name: typing.get_type_hints(spec, include_extras=True) for name, spec in SECTIONS.items()}
FIELD_TYPES["Task"] = {"length": Count}


@dataclass(frozen=True)
class Settings:
    """What a user chose beyond the task and the encoder. Later fields win over earlier ones."""

    preset: str = "standard"
    gin_files: Sequence[str | Path] = ()
    bindings: Sequence[str | Binding] = ()
    steps: int | None = None
    seed: int | None = None
    batch_size: int | None = None
    platform: str | None = None
    dtype: str | None = None
    pretraining_steps: int | None = None
    match_parameters: bool | None = None


_FLAG_SECTIONS = {
    **dict.fromkeys(("seed", "batch_size", "pretraining_steps", "match_parameters"), "Training"),
    **dict.fromkeys(("platform", "dtype"), "Compute"),
}


Bindings = str | Sequence[str] | Mapping[str, Any]
"""`"Model.width = 64"`, a list of such, or `{"Model.width": 64}`."""


def binding_lines(bindings: Bindings) -> Sequence[str]:
    if isinstance(bindings, Mapping):
        return [f"{name} = {value!r}" for name, value in bindings.items()]
    return [bindings] if isinstance(bindings, str) else bindings


def presets() -> list[str]:
    return sorted(path.stem for path in (SHIPPED / "presets").glob("*.gin"))


def resolve(
    task: TaskSpec,
    encoder: str,
    settings: Settings,
    *,
    peers: Sequence[str] = (),
    default_batch_size: int | None = None,
) -> RunSpec:
    """`peers` are the other tasks and encoders that the same settings serve, and so may name."""
    source_hash = registry.source_hash(encoder)
    # A user's class may be called Model, and is then bound as Mixer alone.
    own_mixer = ["Mixer", *{registry.class_name(encoder)}.difference(FIELD_TYPES)]
    reader = Reader()
    shipped = reader.files(_shipped_files(task, encoder, settings.preset))
    if encoder not in registry.BUILT_IN:
        # A user's class that is also called FNet does not take what a preset binds for the built-in one.
        shipped = [binding for binding in shipped if binding.section not in own_mixer]
    if default_batch_size:
        shipped.append(Binding((), "Training", "batch_size", default_batch_size, "the default batch size"))
    from_files = reader.files(map(Path, settings.gin_files))
    arguments = reader.arguments(settings.bindings)
    flags = [
        Binding((), section, field, value, "--" + field.replace("_", "-"))
        for field, section in _FLAG_SECTIONS.items()
        if (value := getattr(settings, field)) is not None
    ]
    scopes = {task.name, encoder}
    known = (*registry.ENCODERS, *registry.BUILT_IN, *peers, *_listed_layers([*from_files, *arguments]))
    mixers = {registry.class_name(name): name for name in known if registry.is_encoder(name)}
    mixers |= dict.fromkeys(own_mixer, encoder)

    values: dict[str, dict[str, Any]] = {section: {} for section in (*FIELD_TYPES, "Mixer")}
    idle = []
    for binding in (*shipped, *from_files, *arguments, *flags):
        applies = scopes.issuperset(binding.scopes) and binding.section in (*FIELD_TYPES, *own_mixer)
        # Checking a binding for another mixer imports that mixer. The tests do so for the shipped files.
        if not applies and binding in shipped:
            continue
        value = _checked(binding, mixers, [*TASKS, *registry.ENCODERS, *scopes, *peers])
        if applies:
            values["Mixer" if binding.section in own_mixer else binding.section][binding.field] = value
        elif binding in arguments and not binding.scopes and mixers[binding.section] not in peers:
            idle.append(binding)

    spec = RunSpec(
        replace(task, **values["Task"]),
        EncoderSpec(encoder, values["Mixer"], source_hash),
        settings.preset,
        **{name.lower(): section(**values[name]) for name, section in SECTIONS.items()},
    )
    registry.require_options(encoder, spec.encoder.options)
    layers = registry.layer_names(encoder, spec.encoder.options, spec.model.layers)
    for binding in idle:
        if mixers[binding.section] not in layers:
            raise InputError(
                f"{binding.source}: {binding.section} is not the mixer of {encoder}, so this does nothing."
            )
    if encoder not in layers:
        in_scope = [binding for binding in (*shipped, *from_files, *arguments) if scopes.issuperset(binding.scopes)]
        spec = replace(spec, encoder=_with_layer_options(spec.encoder, layers, in_scope))
    if settings.steps is None:
        return spec
    steps = _checked(Binding((), "Training", "steps", settings.steps, "--steps"), {}, [])
    return spec.stretched(steps, keep_warmup=any(binding.field == "warmup_steps" for binding in arguments))


def reference_transformer(spec: RunSpec) -> RunSpec:
    """The model whose size sets a run's limit: its preset's Transformer, as shipped, on inputs of the same length."""
    preset = "standard" if spec.preset == "tuned" else spec.preset
    return replace(resolve(spec.task, "transformer", Settings(preset)), task=spec.task)


def _listed_layers(bindings: Sequence[Binding]) -> list[str]:
    """The `module:Class` and `file.py:Class` among a hybrid's layers, whose classes are sections too."""
    lists = [each.value for each in bindings if each.field == "mixers" and isinstance(each.value, list | tuple)]
    return [name for names in lists for name in names if isinstance(name, str) and ":" in name]


def _with_layer_options(hybrid: EncoderSpec, layers: list[str], bindings: list[Binding]) -> EncoderSpec:
    """A hybrid's layers take the bindings of their own mixers, and their source is part of its own."""
    sections = {name: registry.class_name(name) for name in layers}
    options: dict[str, dict[str, Any]] = {}
    for name, section in sections.items():
        given = hybrid.options.get("layer_options", {}).get(name, {})
        direct = [Binding((), section, field, value, "layer_options") for field, value in given.items()]
        own = [binding for binding in (*bindings, *direct) if binding.section == section]
        options[name] = {binding.field: _checked(binding, {section: name}, binding.scopes) for binding in own}
        registry.require_options(name, options[name])
    if unused := hybrid.options.get("layer_options", {}).keys() - sections:
        raise InputError(f"layer_options names {min(unused)!r}, which is in no layer of {hybrid.name}.")
    return replace(
        hybrid,
        options=hybrid.options | {"layer_options": {name: values for name, values in options.items() if values}},
        source_hash=records.digest(hybrid.source_hash, *map(registry.source_hash, sections)),
    )


def _shipped_files(task: TaskSpec, encoder: str, preset: str) -> list[Path]:
    if preset not in presets():
        raise unknown_name("preset", preset, presets())
    like = task.name if task.name in TASKS else "retrieval" if task.documents == 2 else "text"
    names = [f"tasks/{like}", f"encoders/{encoder}", f"presets/{preset}"]
    own = [f"presets/{preset}/{encoder}", f"presets/{preset}/{task.name}-{encoder}"] if task.name in TASKS else []
    names += own
    if preset == "tuned" and not any((SHIPPED / f"{name}.gin").is_file() for name in own):
        recipes = ", ".join(sorted(path.stem for path in SHIPPED.glob("presets/tuned/*.gin")))
        raise InputError(f"There is no tuned recipe for {encoder} on {task.name}. There are: {recipes}.")
    return [path for name in names if (path := SHIPPED / f"{name}.gin").is_file()]


def _checked(binding: Binding, mixers: dict[str, str], scopes: Sequence[str]) -> Any:
    """The binding's value, as the type of its field."""
    try:
        for scope in binding.scopes:
            if scope not in scopes:
                raise unknown_name("scope", scope, scopes)
        if binding.section not in (*FIELD_TYPES, *mixers):
            raise unknown_name("section", binding.section, [*FIELD_TYPES, *mixers])
        fields = FIELD_TYPES.get(binding.section) or registry.mixer_options(mixers[binding.section])
        if binding.field not in fields:
            if binding.section not in FIELD_TYPES:
                require_annotated(registry.mixer_class(mixers[binding.section]), binding.field)
            raise unknown_name(f"{binding.section} setting", binding.field, fields)
        kind = fields[binding.field]
        if typing.get_origin(kind) is typing.Literal and binding.value not in typing.get_args(kind):
            raise unknown_name(binding.field, str(binding.value), map(str, typing.get_args(kind)))
        if isinstance(binding.value, float) and not math.isfinite(binding.value):
            raise InputError("the number is too large.")
        return _recordable(msgspec.convert(binding.value, kind))
    except msgspec.ValidationError as error:
        raise InputError(f"{binding.source}: {binding.section}.{binding.field} = {binding.value!r}: {error}.") from None
    except InputError as error:
        raise InputError(f"{binding.source}: {error}") from None


def _recordable(value: Any) -> Any:
    """A user's option may have any type, but every setting goes into the run's record."""
    try:
        json.dumps(value, allow_nan=False, sort_keys=True)
    except (TypeError, ValueError):
        raise InputError(f"a record cannot hold {value!r}. Use numbers, text, lists and dictionaries.") from None
    return value
