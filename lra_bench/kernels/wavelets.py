"""One level of an orthonormal wavelet transform, and its inverse. The signal is zero beyond both of its ends."""

import jax.numpy as jnp

from lra_bench.kernels.layout import Rows

LOW_PASS = {
    "haar": [0.5**0.5] * 2,
    "db2": [tap / 32**0.5 for tap in (1 + 3**0.5, 3 + 3**0.5, 3 - 3**0.5, 1 - 3**0.5)],
}


def _filters(basis: str) -> tuple[list[float], list[float]]:
    low = LOW_PASS[basis]
    return low, [tap * (-1) ** i for i, tap in enumerate(reversed(low))]


def _weighted_sum(taps: list[float], terms: list[Rows]) -> Rows:
    return sum((tap * term for tap, term in zip(taps[1:], terms[1:], strict=True)), taps[0] * terms[0])


def band_length(length: int, basis: str) -> int:
    """How many of a band's coefficients overlap the first `length` samples."""
    return (length + len(LOW_PASS[basis]) - 1) // 2


def split_bands(x: Rows, basis: str) -> tuple[Rows, Rows]:
    """The smooth band and the detail band."""
    (batch, length, width), (low, high) = x.shape, _filters(basis)
    count, margin = band_length(length, basis), len(low) - 2
    pairs = jnp.pad(x, [(0, 0), (margin, margin + length % 2), (0, 0)]).reshape(batch, -1, 2, width)
    samples = [pairs[:, i // 2 : i // 2 + count, i % 2] for i in range(len(low))]
    return _weighted_sum(low, samples), _weighted_sum(high, samples)


def join_bands(smooth: Rows, detail: Rows, basis: str) -> Rows:
    (batch, count, width), (low, high) = smooth.shape, _filters(basis)
    shifts = len(low) // 2
    terms = [band[:, shifts - 1 - i : count - i] for band in (smooth, detail) for i in range(shifts)]
    phases = [_weighted_sum(low[phase::2] + high[phase::2], terms) for phase in (0, 1)]
    return jnp.stack(phases, 2).reshape(batch, -1, width)
