"""Which records belong together, and the words that tell the others apart."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from lra_bench.registry import CORE_ENCODERS
from lra_bench.report.schema import Entry, precedence
from lra_bench.report.text import listed, natural_order

Settings = dict[str, str]
SIZES = ("layers", "width", "heads", "qkv_width", "mlp_width")
MIXER = "mixer."
SOURCE = f"{MIXER}source"

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
E = TypeVar("E", bound=Entry)


@dataclass(eq=False)
class Variant(Generic[E]):
    """The records of one encoder with one set of settings."""

    encoder: str
    settings: Settings
    entries: list[E]
    repeats: list[E]
    """Left out, because another of the entries measures the same thing."""


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def without_repeats(entries: Iterable[E], key: Callable[[E], Hashable]) -> list[E]:
    return [max(repeats, key=precedence) for repeats in grouped(entries, key).values()]


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else str(value)


def settings_of(entry: Entry, sections: Sequence[str], ignoring: Sequence[str]) -> Settings:
    if entry.spec is None:
        return {}
    values = {name: value for section in sections for name, value in getattr(entry.spec, section).items()}
    values |= {MIXER + name: value for name, value in entry.spec.encoder.options.items()}
    values[SOURCE] = entry.spec.encoder.source_hash
    return {name: shown(value) for name, value in values.items() if name not in ignoring}


def sizes_of(entry: Entry) -> Settings:
    return {name: shown(entry.spec.model.get(name)) for name in SIZES} if entry.spec else {}


def model_size(entry: Entry) -> str:
    return spelt(sizes_of(entry))


def variants_of(
    entries: Iterable[E], settings: Callable[[E], Settings], one_per: Callable[[E], Hashable]
) -> list[Variant[E]]:
    """The core encoders come first."""
    groups = grouped(entries, lambda entry: (entry.encoder, tuple(sorted(settings(entry).items()))))
    variants = []
    for (encoder, items), group in groups.items():
        kept = {entry.run_id: entry for entry in without_repeats(group, one_per)}
        repeats = [entry for entry in group if entry.run_id not in kept]
        variants.append(Variant(encoder, dict(items), list(kept.values()), repeats))
    return sorted(variants, key=lambda variant: row_order(variant.encoder, spelt(variant.settings)))


def row_order(encoder: str, label: str) -> tuple[Any, ...]:
    return natural_order(encoder, CORE_ENCODERS), natural_order(label)


def differences(group: Sequence[Settings]) -> list[Settings]:
    """For each member, its value of every setting that the group does not agree on."""
    names = sorted({name for settings in group for name in settings})
    varying = [name for name in names if len({settings.get(name) for settings in group}) > 1]
    return [{name: settings.get(name, "default") for name in varying} for settings in group]


def sibling_labels(variants: Sequence[Variant[E]]) -> dict[Variant[E], Settings]:
    """What tells each variant from the others of its own encoder."""
    return {
        variant: label
        for siblings in grouped(variants, lambda variant: variant.encoder).values()
        for variant, label in zip(siblings, differences([sibling.settings for sibling in siblings]), strict=True)
    }


def departures(variants: Sequence[Variant[E]]) -> dict[Variant[E], Settings]:
    """Where each variant departs from most of the others. Mixers' own options have nothing to be compared with."""
    shared = [{name: value for name, value in v.settings.items() if not name.startswith(MIXER)} for v in variants]
    varying = differences(shared)
    usual = {
        name: Counter(each[name] for each in varying).most_common(1)[0][0] for each in varying[:1] for name in each
    }
    return {
        variant: {name: value for name, value in each.items() if value != usual[name]}
        for variant, each in zip(variants, varying, strict=True)
    }


def spelt(settings: Settings) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def note_by_value(lead: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """`lead: a (x, y); b (z).` from pairs such as (a, x). With no pairs there is no note."""
    groups = grouped(dict.fromkeys(pairs), lambda pair: pair[0])
    parts = [f"{value} ({', '.join(holder for _, holder in group)})" for value, group in groups.items()]
    return [f"{lead}: {'; '.join(parts)}."] if parts else []


def note_by_task(lead: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """`lead: a for text; b for image.` from pairs such as (a, text), or just `lead: a.` where all agree."""
    groups = grouped(pairs, lambda pair: pair[0])
    parts = [f"{value} for {listed(task for _, task in group)}" for value, group in groups.items()]
    return [f"{lead}: {'; '.join(parts if len(parts) > 1 else groups)}."] if groups else []
