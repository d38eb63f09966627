"""Rearranging arrays, in the forms that XLA runs fast on a CPU in both passes."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from lra_bench.kernels.fusion import stored_on_cpu

Rows = Float[Array, "batch length width"]


def split_blocks(x: Array, size: int, axis: int) -> Array:
    """Split an axis into blocks × size, filling the last block with zeros."""
    x = jnp.pad(x, [(0, -length % size if i == axis else 0) for i, length in enumerate(x.shape)])
    return x.reshape(*x.shape[:axis], -1, size, *x.shape[axis + 1 :])


def transposed(x: Array, first: int = -2, second: int = -1) -> Array:
    """Swap two axes. Fused with the arithmetic on either side, a transposition is several times slower."""
    return stored_on_cpu(stored_on_cpu(x).swapaxes(first, second))


def scale_rows(x: Float[Array, "*rows depth"], factors: Float[Array, "*rows"]) -> Float[Array, "*rows depth"]:
    """The factors' gradient is a sum of products, which is many times slower as one operation than as two."""
    return x * stored_on_cpu(jnp.broadcast_to(factors[..., None], x.shape))
