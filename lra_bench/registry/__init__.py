"""Encoders by name. A mixer's module, and with it JAX, is imported only when its class is asked for."""

import re
from collections.abc import Iterable
from dataclasses import replace
from importlib import metadata
from typing import Any

from lra_bench.errors import InputError, unknown_name
from lra_bench.registry import hashing, loading, options
from lra_bench.registry.built_in import BUILT_IN, Encoder
from lra_bench.registry.outline import outline

CORE_ENCODERS = ("transformer", "fnet", "linear", "performer")
ENTRY_POINTS = "lra_bench.encoders"

ENCODERS = BUILT_IN | {
    point.name: Encoder(point.value)
    for point in metadata.entry_points(group=ENTRY_POINTS)
    if point.name not in BUILT_IN
}
"""The built-in encoders, those of installed packages, and those registered or read from a file. Workers get a copy."""


def register_encoder(name: str, mixer: type | str) -> None:
    """Name a Linen module with `__call__(x, mask, *, train)`, given as a class, `module:Class` or `file.py:Class`."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.+-]*", name)):
        raise InputError(f"An encoder's name is made of letters, digits and _ . + -, which {name!r} is not.")
    if name in BUILT_IN:
        raise InputError(f"{name!r} is a built-in encoder. Choose another name.")
    loading.require_mixer(name, loading.load_class(mixer) if isinstance(mixer, str) else mixer)
    loading.require_portable(name, mixer)
    ENCODERS[name] = Encoder(mixer)


def with_all_spelt_out(names: Iterable[str]) -> list[str]:
    """`all` stands for every registered encoder."""
    return list(dict.fromkeys(name for each in names for name in (ENCODERS if each == "all" else [each])))


def is_encoder(name: str) -> bool:
    return name in ENCODERS or ":" in name


def _entry(name: str) -> Encoder:
    if not isinstance(name, str):
        raise InputError(f"Give an encoder by name, not as {name!r}: first call register_encoder(NAME, CLASS).")
    if name.endswith(".py") and not is_encoder(name):
        raise InputError(f"Name the class too, as in {name}:Class.")
    if not is_encoder(name):
        raise unknown_name("encoder", name, ENCODERS)
    return ENCODERS.get(name, Encoder(name))


def class_name(name: str) -> str:
    """The section under which gin binds this encoder's options."""
    target = _entry(name).mixer
    return target.rpartition(":")[2] if isinstance(target, str) else target.__name__


def mixer_class(name: str) -> Any:
    entry = _entry(name)
    mixer = loading.load_class(entry.mixer, entry.source) if isinstance(entry.mixer, str) else entry.mixer
    loading.require_mixer(name, mixer)
    return mixer


def layer_names(name: str, options: dict[str, Any], layers: int) -> list[str]:
    """The encoder of each layer, which differs from `name` only in a hybrid."""
    is_hybrid = (
        "layer_names" in outline(name).methods if name in BUILT_IN else hasattr(mixer_class(name), "layer_names")
    )
    if not is_hybrid:
        return [name] * layers
    return mixer_class(name)(context=None, parent=None, **options).layer_names(layers)


def mixer_options(name: str) -> dict[str, Any]:
    """The type of each field that a gin binding may set."""
    return options.option_types(mixer_class(name))


def require_options(name: str, bound: dict[str, Any]) -> None:
    """Raises InputError if a field has neither a default nor a binding. Those of built-in mixers all have defaults."""
    if name not in BUILT_IN:
        options.require_bound(mixer_class(name), bound)


def source_hash(name: str) -> str:
    """Changes when the mixer is edited. A `file.py` is read here, and this text is what runs from now on."""
    entry = _entry(name)
    if name in BUILT_IN:
        return hashing.texts_hash(outline(name).sources)
    if isinstance(entry.mixer, str) and (source := loading.read_source(entry.mixer)) is not None:
        loading.load_class(entry.mixer, source)  # Text that cannot be loaded must not be kept.
        ENCODERS[name] = replace(entry, source=source)
    loading.require_portable(name, entry.mixer)
    return hashing.mixer_hash(mixer_class(name))
