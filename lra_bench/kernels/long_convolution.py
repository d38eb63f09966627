"""Convolving each channel with a filter of its own that reaches both ends of the row. Nothing wraps round."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lra_bench.kernels.fourier import fast_length
from lra_bench.kernels.fusion import stored_on_cpu
from lra_bench.kernels.layout import Rows, transposed
from lra_bench.kernels.usage import note_kernel

Taps = Float[Array, "width lags"]
"""An odd number of lags, ascending, with lag 0 in the middle. A positive lag weighs an earlier position."""


def two_sided(responses: Float[Array, "width 2 length"], skip: Float[Array, " width"]) -> Taps:
    """The sum of a filter run forwards, one run backwards and a skip connection. All three weigh lag 0."""
    forwards, backwards = responses[:, 0], responses[:, 1]
    middle = forwards[:, :1] + backwards[:, :1] + skip[:, None]
    return jnp.concatenate([jnp.flip(backwards[:, 1:], 1), middle, forwards[:, 1:]], 1)


def lags_within(taps: Float[Array, "*width lags"], length: int) -> Float[Array, "*width fewer_lags"]:
    """Those that separate two positions of a row of this length."""
    middle = taps.shape[-1] // 2
    return taps[..., middle - length + 1 : middle + length]


def long_convolution(x: Rows, taps: Taps) -> Rows:
    """y[t] = Σ taps[lag t - s] · x[s], by FFT in float32."""
    note_kernel("fft")
    return _convolve(x.astype(jnp.float32), lags_within(taps, x.shape[1])).astype(x.dtype)


def first_convolved_row(x: Rows, taps: Taps) -> Float[Array, "batch 1 width"]:
    length = x.shape[1]
    weights = transposed(jnp.flip(lags_within(taps, length)[:, :length], 1))
    return stored_on_cpu(x.astype(jnp.float32) * weights[None]).sum(1, keepdims=True).astype(x.dtype)


def _spectrum(x: Float[Array, "*rows points"], length: int, delay: int = 0) -> Array:
    # What wraps round at this size lands before the part that is kept.
    padding = delay, 2 * fast_length(length) - delay - x.shape[-1]
    return jnp.fft.rfft(jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [padding]))


@jax.custom_vjp
def _convolve(x: Rows, taps: Taps) -> Rows:
    return _forward(x, taps)[0]


def _forward(x: Rows, taps: Taps) -> tuple[Rows, tuple[Array, Array]]:
    length = x.shape[1]
    signal, gain = _spectrum(transposed(x), length), _spectrum(stored_on_cpu(taps), length)[None]
    return transposed(jnp.fft.irfft(signal * gain)[..., length - 1 : 2 * length - 1]), (signal, gain)


def _backward(saved: tuple[Array, Array], d_output: Rows) -> tuple[Rows, Taps]:
    """Two correlations. JAX would transpose each real FFT into a complex one of twice the cost."""
    (signal, gain), length = saved, d_output.shape[1]
    spectrum = _spectrum(transposed(d_output), length, delay=length - 1)
    d_x = jnp.fft.irfft(spectrum * gain.conj())
    d_taps = jnp.fft.irfft((spectrum * signal.conj()).sum(0))
    return transposed(d_x[..., :length]), d_taps[:, : 2 * length - 1]


_convolve.defvjp(_forward, _backward)
