"""Names and numbers as reports print them."""

import math
import re
from collections.abc import Collection, Iterable
from typing import Any

BASELINE = "transformer"
MISSING = "–"


def natural_order(text: str, first: Collection[str] = ()) -> tuple[Any, ...]:
    """A sort key: the names in `first`, then the rest with their numbers compared as numbers."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)", text)
    rank = list(first).index(text) if text in first else len(first)
    return rank, [float(part) if index % 2 else part for index, part in enumerate(parts)], text


def printable(text: str) -> str:
    """Line breaks and terminal escapes in a user's name must not reach a table."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)


def slug(*parts: object) -> str:
    words = (re.sub(r"[^a-z0-9_]+", "-", str(part).lower()).strip("-")[:40] for part in parts)
    return "-".join(filter(None, words))


def significant(value: float, digits: int = 3) -> str:
    """At least `digits` significant figures, never in exponent form."""
    rounded = float(f"{value:.{digits}g}")
    decimals = digits - 1 - math.floor(math.log10(abs(rounded))) if rounded else 0
    return f"{value:,.{max(decimals, 0)}f}"


def p_text(p: float) -> str:
    return "p<0.001" if p < 0.001 else f"p={p:.3f}"


def listed(items: Iterable[object]) -> str:
    """The distinct items, in the order given."""
    return ", ".join(dict.fromkeys(map(str, items)))
