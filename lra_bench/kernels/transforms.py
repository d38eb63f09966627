"""The Hartley, Walsh–Hadamard and cosine transforms, over the sequence axis or over it and the channel axis.

All are scaled as the DFT is: the first basis function is all ones, and the others have the same energy.
"""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array

from lra_bench.kernels.fourier import symmetric
from lra_bench.kernels.layout import Rows, transposed
from lra_bench.kernels.usage import note_kernel

HADAMARD_RADIX = 16


def _with_upper_half(lower: Array, mirrored: Array, size: int) -> Array:
    """A real FFT gives the indices up to size / 2 of the last axis. Index size − k above them is `mirrored`'s k."""
    return jnp.concatenate([lower, jnp.flip(mirrored[..., 1 : (size + 1) // 2], -1)], -1)


@symmetric
def hartley(x: Rows, both_axes: bool) -> Rows:
    """Re − Im of the DFT."""
    note_kernel("fft")
    half = jnp.fft.rfft2(x) if both_axes else jnp.fft.rfft(x.mT)
    lower, mirrored = half.real - half.imag, half.real + half.imag
    if both_axes:
        return _with_upper_half(lower, jnp.roll(jnp.flip(mirrored, 1), 1, 1), x.shape[2])
    return _with_upper_half(lower, mirrored, x.shape[1]).mT


def _hadamard_of_rows(x: Rows) -> Rows:
    """Sylvester's matrix is a Kronecker power, so one small product for each digit of the position applies it."""
    batch, length, width = x.shape
    factor = jnp.asarray(scipy.linalg.hadamard(HADAMARD_RADIX), x.dtype)
    if length <= HADAMARD_RADIX:
        return jnp.broadcast_to(factor[:length, :length], (batch, length, length)) @ x
    x = jnp.pad(x, [(0, 0), (0, -length % HADAMARD_RADIX), (0, 0)])
    x = _hadamard_of_rows(x.reshape(-1, HADAMARD_RADIX, width))
    x = _hadamard_of_rows(x.reshape(batch, -1, HADAMARD_RADIX * width))
    return x.reshape(batch, -1, width)[:, :length]


@symmetric
def hadamard(x: Rows, both_axes: bool) -> Rows:
    """The matrix (−1)^popcount(j & n). At a size that is no power of two, it is the next one's leading block."""
    x = _hadamard_of_rows(x)
    return transposed(_hadamard_of_rows(transposed(x))) if both_axes else x


def _cosine_twiddles(size: int) -> np.ndarray:
    modes = np.arange(size // 2 + 1)
    return (np.where(modes == 0, 1, 2**0.5) * np.exp(-0.5j * np.pi / size * modes)).astype(np.complex64)[None, None]


@jax.custom_vjp
def _cosine_of_last_axis(x: Array) -> Array:
    """Makhoul 1980: one real FFT of the even samples followed by the odd ones in reverse."""
    size = x.shape[-1]
    half = jnp.fft.rfft(jnp.concatenate([x[..., ::2], jnp.flip(x[..., 1::2], -1)], -1)) * _cosine_twiddles(size)
    return _with_upper_half(half.real, -half.imag, size)


def _cosine_backward(_: None, y: Array) -> tuple[Array]:
    """The transform is orthogonal, so its transpose is its inverse times the size."""
    size = y.shape[-1]
    mirrored = jnp.pad(jnp.flip(y[..., (size + 1) // 2 :], -1), [(0, 0), (0, 0), (1, 0)])
    half = jax.lax.complex(y[..., : size // 2 + 1], -mirrored) * (size / _cosine_twiddles(size))
    samples = jnp.fft.irfft(half, size)
    pairs = jnp.stack([samples[..., : (size + 1) // 2], jnp.flip(samples[..., size // 2 :], -1)], -1)
    return (jax.lax.collapse(pairs, 2)[..., :size],)


_cosine_of_last_axis.defvjp(lambda x: (_cosine_of_last_axis(x), None), _cosine_backward)


def cosine(x: Rows, both_axes: bool) -> Rows:
    """The DCT of type II."""
    note_kernel("fft")
    return transposed(_cosine_of_last_axis(transposed(_cosine_of_last_axis(x) if both_axes else x)))
