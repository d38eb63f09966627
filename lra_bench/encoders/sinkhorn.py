"""A block attends to itself and to one that a learned sort brings. Tay et al. 2020, "Sparse Sinkhorn Attention"."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from lra_bench.encoders.block_sparse import BlockSparse, block_numbers, join_keys, join_slots
from lra_bench.encoders.context import FirstRow, Rows, Valid
from lra_bench.kernels.attention import HIDDEN
from lra_bench.kernels.block_sparse_attention import Pattern
from lra_bench.kernels.dense import project
from lra_bench.kernels.dropout import Noise
from lra_bench.kernels.layout import split_blocks
from lra_bench.specs import Count, Positive

Sorting = Float[Array, "batch heads blocks blocks"]


def gumbel(noise: Noise, shape: tuple[int, ...]) -> Array:
    """Keyed by coordinates, as dropout is, so that no sharding or trimming changes it."""
    words = noise.mask(shape, 0.0)
    bits = words.rows[..., :, None] * words.columns[..., None, :]
    return -jnp.log(-jnp.log(((bits >> 9) + 0.5) * 2**-23))


def balance(logits: Sorting, real: Bool[Array, "batch blocks"], iterations: int) -> Sorting:
    """Sinkhorn's normalisation of columns and rows in turn, among the real blocks. The others stay where they are."""
    staying = jnp.where(jnp.eye(real.shape[1], dtype=bool), 0, HIDDEN)[None, None]
    logits = jnp.where(real[:, None, :, None] & real[:, None, None, :], logits, staying)
    return jnp.exp(jax.lax.fori_loop(0, iterations, lambda _, a: nn.log_softmax(nn.log_softmax(a, -2), -1), logits))


class Sinkhorn(BlockSparse):
    block: Count | None = None
    """By default √length, up to a multiple of 32, which keeps sorting as cheap as attending."""
    iterations: Count = 8
    temperature: Positive = 0.75
    gumbel_noise: bool = True
    """Added to the sorting logits in training."""

    def setup(self) -> None:
        super().setup()
        model, length = self.context.model, self.context.length
        self.block_size = min(self.block or 32 * math.ceil(math.sqrt(length) / 32), length)
        shape = model.width, model.heads, -(-length // self.block_size)
        self.sorter = self.param("sorter", nn.initializers.normal(model.width**-0.5), shape)

    def __call__(self, x: Rows, mask: Valid, *, train: bool) -> Rows:
        return self._mix(x, mask, rows=x.shape[1])

    def first_row(self, x: Rows, mask: Valid, *, train: bool) -> FirstRow:
        return self._mix(x, mask, rows=1)

    @nn.nowrap
    def _sorting(self, x: Rows, mask: Valid) -> Sorting:
        """How much of each block (a column) goes to each place (a row)."""
        counts = split_blocks(mask, self.block_size, 1).sum(2)
        sums = split_blocks(x.astype(jnp.float32), self.block_size, 1).sum(2)
        batch, blocks = counts.shape
        logits = project(sums / jnp.maximum(counts, 1)[..., None], jax.lax.collapse(self.sorter[..., :blocks], 1))
        logits = logits.reshape(batch, blocks, -1, blocks).transpose(0, 2, 3, 1)
        if self.gumbel_noise and (noise := self.context.noise_at("sorting")):
            logits += gumbel(noise, logits.shape)
        return balance(logits / self.temperature, counts > 0, self.iterations)

    @nn.nowrap
    def _mix(self, x: Rows, mask: Valid, rows: int) -> Rows:
        block, x = self.block_size, jnp.where(mask[..., None], x, 0)
        (query,), (key, value) = self.heads(x[:, :rows], self.query), self.heads(x, self.key, self.value)
        queries, keys = self.operands(query, key, value, mask)
        own = block_numbers(rows, block)
        sorting = self._sorting(x, mask)[:, :, : len(own)].astype(x.dtype)

        by_block = jax.tree.map(lambda a: split_blocks(a, block, 2), keys)
        near = jax.tree.map(lambda a: a[:, :, : len(own)], by_block)
        far = near._replace(
            vectors=jnp.einsum("bhij,bhjsd->bhisd", sorting, by_block.vectors),
            values=jnp.einsum("bhij,bhjsd->bhisd", sorting, by_block.values),
            valid=by_block.valid.any(2, keepdims=True).repeat(len(own), 2),
        )
        near, far = jax.tree.map(lambda a: jax.lax.collapse(a, 2, 4), (near, far))
        if far.dropout_words is not None and (noise := self.context.noise_at("sorted weights")):
            words = noise.mask((len(x), 1, 1, len(own) * block), 0.0).columns
            far = far._replace(dropout_words=jnp.broadcast_to(words, far.valid.shape))
        pattern = Pattern(min(block, rows), block, join_slots(own, own + len(own)))
        return self.merge_vectors(self.attend(queries, join_keys(near, far), pattern)[0])
