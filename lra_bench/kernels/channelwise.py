"""Weights that act on each channel alone: a gain, and a filter of a few taps."""

from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lra_bench.kernels.fusion import stored_on_cpu
from lra_bench.kernels.layout import Rows

ShortTaps = Float[Array, "lags width"]


def scale_channels(x: Rows, gains: Float[Array, " width"]) -> Rows:
    """`x * gains`. Left to broadcast by itself, its gradient is 60 times slower on a CPU when the batch is one row."""
    return x * jnp.broadcast_to(gains, x.shape).astype(x.dtype)


def _shifted(x: Rows, lags: range) -> list[Rows]:
    length = x.shape[1]
    x = stored_on_cpu(jnp.pad(stored_on_cpu(x), [(0, 0), (lags[-1], -lags[0]), (0, 0)]))
    return [x[:, lags[-1] - lag :][:, :length] for lag in lags]


def short_convolution(x: Rows, taps: ShortTaps, first_lag: int) -> Rows:
    """y[t] = Σ taps[i] · x[t - first_lag - i], over consecutive lags that include 0."""
    lags = range(first_lag, first_lag + len(taps))

    def weighted(shifted: list[Rows], taps: ShortTaps) -> Rows:
        return stored_on_cpu(reduce(jnp.add, map(scale_channels, shifted, taps)))

    @jax.custom_vjp
    def convolve(x: Rows, taps: ShortTaps) -> Rows:
        return weighted(_shifted(x, lags), taps)

    def backward(saved: tuple[Rows, ShortTaps], d_output: Rows) -> tuple[Rows, ShortTaps]:
        """Both gradients read one padded copy, where differentiation would pad once for each tap."""
        x, taps = saved
        shifted = _shifted(d_output, range(-lags[-1], 1 - lags[0]))[::-1]
        return weighted(shifted, taps), jnp.stack([(rows * x).sum((0, 1), jnp.float32) for rows in shifted])

    convolve.defvjp(lambda *inputs: (convolve(*inputs), inputs), backward)
    return convolve(x, taps)
