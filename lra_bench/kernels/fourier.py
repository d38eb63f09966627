"""The real part of the DFT over the sequence axis, or over the sequence and channel axes together."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lra_bench.kernels.layout import Rows
from lra_bench.kernels.usage import note_kernel


def fast_length(length: int) -> int:
    """The first size from `length` up with no prime factor above 7, on which every FFT library is fast."""
    rest = length
    for prime in (2, 3, 5, 7):
        while rest % prime == 0:
            rest //= prime
    return length if rest == 1 else fast_length(length + 1)


def _negated_indices(x: Array, axis: int) -> Array:
    return jnp.roll(jnp.flip(x, axis), 1, axis)


def symmetric(transform: Callable[[Rows, bool], Rows]) -> Callable[[Rows, bool], Rows]:
    """A linear map with a symmetric matrix is its own backward pass."""
    wrapped = jax.custom_vjp(transform, nondiff_argnums=(1,))
    wrapped.defvjp(
        lambda x, both_axes: (wrapped(x, both_axes), None),
        lambda both_axes, _, d_output: (wrapped(d_output, both_axes),),
    )
    return wrapped


@symmetric
def real_dft_by_fft(x: Rows, both_axes: bool) -> Rows:
    """A real input's spectrum has X[-j, -k] = conj(X[j, k]), so a real FFT's half gives the rest."""
    note_kernel("fft")
    axes = (1, 2) if both_axes else (1,)
    half = jnp.fft.rfftn(x.astype(jnp.float32), axes=axes).real.astype(x.dtype)
    missing = x.shape[axes[-1]] - half.shape[axes[-1]]
    rest = jnp.flip(jax.lax.slice_in_dim(half, 1, 1 + missing, axis=axes[-1]), axes[-1])
    return jnp.concatenate([half, _negated_indices(rest, 1) if both_axes else rest], axes[-1])


def _cosines_and_sines(size: int) -> Float[Array, "2 size size"]:
    # Reducing j·n modulo the size as integers keeps the angles exact; they fit 32 bits up to 65,536.
    index = jnp.arange(size, dtype=jnp.uint32)
    angles = (index[:, None] * index % size) * (2 * jnp.pi / size)
    return jnp.stack([jnp.cos(angles), jnp.sin(angles)])


def real_dft_by_matrices(x: Rows, both_axes: bool) -> Rows:
    note_kernel("matrices")
    # A TPU would otherwise round these float32 products to bfloat16.
    product = partial(jnp.einsum, precision="high")
    _, length, width = x.shape
    along_sequence = _cosines_and_sines(length)
    if not both_axes:
        return product("jn,bnc->bjc", along_sequence[0], x).astype(x.dtype)
    along_channels = _cosines_and_sines(width) * jnp.array([1, -1])[:, None, None]
    return product("pjn,pbnk->bjk", along_sequence, product("bnc,pck->pbnk", x, along_channels)).astype(x.dtype)
