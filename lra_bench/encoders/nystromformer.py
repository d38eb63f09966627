"""Attention through landmarks. Xiong et al. 2021, "Nyströmformer: A Nyström-Based Algorithm for … Self-Attention"."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from lra_bench.encoders.context import FirstRow, Rows, Valid
from lra_bench.encoders.cross_attention import cross_attention
from lra_bench.encoders.multi_head import MultiHead
from lra_bench.kernels.attention import Heads, key_bias
from lra_bench.kernels.dense import project
from lra_bench.kernels.layout import split_blocks, transposed
from lra_bench.specs import Count, Natural

Square = Float[Array, "batch heads landmarks landmarks"]

# The iteration amplifies rounding, which an accelerator's default products have much of.
exact_product = partial(jnp.matmul, precision="highest")


def segment_means(x: Rows, mask: Valid, segments: int) -> tuple[Rows, Bool[Array, "batch segments"]]:
    """The means of near-equal runs of each example's real tokens, and which runs are not empty."""
    segment = (mask.cumsum(1) - 1) * segments // jnp.maximum(mask.sum(1, keepdims=True), 1)
    members = (segment[:, None] == jnp.arange(segments)[None, :, None]) & mask[:, None]
    sizes = members.sum(-1, keepdims=True)
    sums = jnp.einsum("bsn,ben->bse", members.astype(x.dtype), transposed(x), preferred_element_type=jnp.float32)
    return (sums / jnp.maximum(sizes, 1)).astype(x.dtype), sizes[..., 0] > 0


def pseudo_inverse(a: Square, iterations: int) -> Square:
    """The paper's third-order iteration, for a matrix whose rows are each a distribution or zero."""

    def refine(_: int, z: Square) -> Square:
        az = exact_product(a, z)
        series = 7 * az - exact_product(az, az)
        series = 15 * az - exact_product(az, series)
        return (13 * z - exact_product(z, series)) / 4

    largest_column = a.sum(-2, keepdims=True).max(-1, keepdims=True)
    return jax.lax.fori_loop(0, iterations, refine, a.mT / jnp.maximum(largest_column, 1e-6))


def convolve(value: Heads, taps: Float[Array, "heads taps"]) -> Heads:
    """One centred filter for each head, as products with a banded matrix: XLA's depthwise convolution is slow."""
    (batch, length, heads, depth), width = value.shape, taps.shape[1]
    block = max(width - 1, 32)
    columns = transposed(jax.lax.collapse(value, 2)).reshape(batch, heads, depth, length)
    padded = jnp.pad(columns, [(0, 0)] * 3 + [(width // 2, block)])
    blocks = split_blocks(padded, block, 3)[..., : -(-length // block) + 1, :]
    windows = jnp.concatenate([blocks[..., :-1, :], blocks[..., 1:, :]], -1)
    offsets = jnp.arange(2 * block)[:, None] - jnp.arange(block)[None]
    band = taps.at[:, offsets].get(mode="fill", fill_value=0, wrap_negative_indices=False)
    output = jax.vmap(project, (1, 0), 1)(windows, band)
    return transposed(output.reshape(batch, heads * depth, -1)[..., :length]).reshape(value.shape)


class Nystromformer(MultiHead):
    landmarks: Count = 64
    iterations: Count = 6
    """Of the pseudo-inverse."""
    convolution: Natural = 33
    """Taps of the depthwise convolution of the values that is added to the output; 0 for none."""

    ignores_padding = True

    def setup(self) -> None:
        super().setup()
        if self.convolution:
            shape = self.context.model.heads, self.convolution
            self.taps = self.param("taps", nn.initializers.normal((3 * self.convolution) ** -0.5), shape)

    def __call__(self, x: Rows, mask: Valid, *, train: bool) -> Rows:
        return self._mix(x, mask, rows=x.shape[1])

    def first_row(self, x: Rows, mask: Valid, *, train: bool) -> FirstRow:
        return self._mix(x, mask, rows=1)

    @nn.nowrap
    def _mix(self, x: Rows, mask: Valid, rows: int) -> Rows:
        attend = partial(cross_attention, self.context, drops=False)
        (query,), (key, value) = self.heads(x[:, :rows], self.query), self.heads(x, self.key, self.value)
        means, filled = segment_means(x, mask, min(self.landmarks, self.context.length))
        query_marks, key_marks = self.heads(means, self.query, self.key)

        scores = jnp.einsum("bqhd,bkhd->bhqk", query_marks, key_marks, preferred_element_type=jnp.float32)
        between = jax.nn.softmax(scores * key.shape[-1] ** -0.5 + key_bias(filled)[:, None, None])
        inverse = pseudo_inverse(jnp.where(filled[:, None, :, None], between, 0), self.iterations)
        gathered = attend(query_marks, key, value, mask).swapaxes(1, 2).astype(jnp.float32)
        output = attend(query, key_marks, exact_product(inverse, gathered).swapaxes(1, 2).astype(x.dtype), filled)
        if self.convolution:
            near = jnp.where(mask[:, :, None, None], value, 0)[:, : rows + self.convolution]
            output += convolve(near, self.taps)[:, :rows]
        return self.merge(output)
