"""The product of activations and a weight matrix, with a backward pass that XLA runs at full speed on a CPU."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lra_bench.kernels.fusion import stored_on_cpu


def wide_product(spec: str, left: Array, right: Array) -> Array:
    """An einsum of factors in the dtype of `right`, accumulated in float32."""
    return jnp.einsum(spec, left.astype(right.dtype), right, preferred_element_type=jnp.float32)


def left_transposed_product(left: Float[Array, "rows m"], right: Float[Array, "rows n"]) -> Float[Array, "m n"]:
    """`left.T @ right`, accumulated in float32.

    XLA's CPU product runs at half speed or less when its left side is transposed, so there the narrower side is
    transposed in memory first, behind a barrier that stops XLA from folding that back into the product.
    """

    def direct(left: Array, right: Array) -> Array:
        return jnp.einsum("rm,rn->mn", left, right, preferred_element_type=jnp.float32)

    def copy_first(left: Array, right: Array) -> Array:
        if left.shape[1] > right.shape[1]:
            return jax.lax.optimization_barrier(copy_first(right, left)).T
        return jnp.matmul(
            jax.lax.optimization_barrier(stored_on_cpu(left).T), right, preferred_element_type=jnp.float32
        )

    return jax.lax.platform_dependent(left, right, cpu=copy_first, default=direct)


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


@jax.custom_vjp
def project(x: Float[Array, "*rows m"], weights: Float[Array, "m n"]) -> Float[Array, "*rows n"]:
    """`x @ weights` in the dtype of `x`. The weights and their gradient stay in float32."""
    return (_rows(x) @ weights.astype(x.dtype)).reshape(*x.shape[:-1], -1)


def _backward(saved: tuple[Array, Array], d_output: Array) -> tuple[Array, Array]:
    x, weights = saved
    return project(d_output, weights.T), left_transposed_product(_rows(x), _rows(d_output)).astype(weights.dtype)


project.defvjp(lambda x, weights: (project(x, weights), (x, weights)), _backward)
