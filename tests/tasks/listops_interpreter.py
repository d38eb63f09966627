"""The value of a ListOps expression, worked out a token at a time."""

from collections.abc import Callable, Iterable
from statistics import median

import numpy as np

from lra_bench.tasks.generators.listops_language import CLOSE, MAX, MED, MIN, SM, TOKENS, ZERO

_OPERATORS: dict[int, Callable[[list[int]], int]] = {
    MIN: min,
    MAX: max,
    MED: lambda arguments: int(median(arguments)),
    SM: lambda arguments: sum(arguments) % 10,
}


def evaluate(ids: Iterable[int] | np.ndarray) -> int:
    """The value of one unpadded expression, however deep. A malformed one raises ValueError with the cause."""
    values: list[int] = []
    unclosed: list[tuple[int, int, int]] = []  # operator, its position, where its arguments start in `values`
    for position, token in enumerate(ids.tolist() if isinstance(ids, np.ndarray) else ids, start=1):
        if not ZERO <= token <= CLOSE:
            raise ValueError(f"token {position} has id {token}, which is not a ListOps token")
        if token == CLOSE:
            if not unclosed:
                raise ValueError(f"the ']' at token {position} closes nothing")
            operator, opened_at, first = unclosed.pop()
            if first == len(values):
                raise ValueError(f"the {TOKENS[operator - 1]!r} at token {opened_at} has no arguments")
            values[first:] = [_OPERATORS[operator](values[first:])]
        elif values and not unclosed:
            raise ValueError(f"token {position} follows the end of the expression")
        elif token in _OPERATORS:
            unclosed.append((token, position, len(values)))
        else:
            values.append(token - ZERO)
    if unclosed:
        operator, opened_at, _ = unclosed[-1]
        raise ValueError(f"the {TOKENS[operator - 1]!r} at token {opened_at} is never closed")
    if not values:
        raise ValueError("the expression is empty")
    return values[0]
