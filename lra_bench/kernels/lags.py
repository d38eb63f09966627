"""Circular correlation at a few lags. Rows past the end of an array, up to the `period`, are zeros."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lra_bench.kernels.layout import Rows
from lra_bench.kernels.spectra import from_spectrum, to_spectrum

Lags = Int[Array, "batch lags"]
Weights = Float[Array, "batch lags"]


def _rolled(x: Rows, lags: Lags, period: int) -> list[Rows]:
    """x[t + lag], for each lag."""
    length = x.shape[1]
    extended = jnp.concatenate([jnp.pad(x, [(0, 0), (0, period - length), (0, 0)]), x], 1)
    window = jax.vmap(lambda rows, start: jax.lax.dynamic_slice_in_dim(rows, start, length))
    return [window(extended, lag % period).astype(jnp.float32) for lag in lags.T]


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def rolled_sum(x: Rows, weights: Weights, lags: Lags, period: int) -> Rows:
    """Σ weights[i] · x[t + lags[i]]. Its backward pass rolls the other way, where autodiff's would scatter."""
    terms = [weights[:, i, None, None] * rows for i, rows in enumerate(_rolled(x, lags, period))]
    return sum(terms[1:], terms[0]).astype(x.dtype)


def _rolled_sum_backward(period: int, saved: tuple[Rows, Weights, Lags], d_output: Rows) -> tuple[Rows, Weights, None]:
    x, weights, lags = saved
    d_weights = jnp.stack([(rows * d_output).sum((1, 2)) for rows in _rolled(x, lags, period)], 1)
    return rolled_sum(d_output, weights, -lags, period), d_weights, None


rolled_sum.defvjp(
    lambda x, weights, lags, period: (rolled_sum(x, weights, lags, period), (x, weights, lags)), _rolled_sum_backward
)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def top_correlations(query: Rows, key: Rows, count: int, period: int) -> tuple[Weights, Lags]:
    """The largest values of Σ_t query[t + lag] · key[t], and their lags. So few need no FFT in the backward pass."""
    cross = (to_spectrum(query, period) * to_spectrum(key, period).conj()).sum(1, keepdims=True)
    scores, lags = jax.lax.top_k(from_spectrum(cross, period)[..., 0], count)
    return scores, lags


def _top_forward(query: Rows, key: Rows, count: int, period: int) -> tuple[tuple[Weights, Lags], tuple[Array, ...]]:
    scores, lags = top_correlations(query, key, count, period)
    return (scores, lags), (query, key, lags)


def _top_backward(count: int, period: int, saved: tuple[Array, ...], d_outputs: tuple[Array, ...]) -> tuple[Rows, Rows]:
    query, key, lags = saved
    return rolled_sum(key, d_outputs[0], -lags, period), rolled_sum(query, d_outputs[0], lags, period)


top_correlations.defvjp(_top_forward, _top_backward)
