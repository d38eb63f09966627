"""What the mixers that run on `kernels.block_sparse_attention` share."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from lra_bench.encoders.context import FirstRow, Rows, Valid
from lra_bench.encoders.multi_head import MultiHead
from lra_bench.kernels.attention import Heads, key_bias
from lra_bench.kernels.block_sparse_attention import Keys, Pattern, Queries, Vectors, block_sparse_attention
from lra_bench.kernels.layout import transposed


def block_numbers(length: int, size: int) -> Array:
    """A column of the numbers of the blocks that cover `length` positions."""
    return jnp.arange(-(-length // size))[:, None]


def join_slots(*parts: Array) -> Array:
    """One table from several, whose other axes broadcast."""
    shape = jnp.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return jnp.concatenate([jnp.broadcast_to(part, (*shape, part.shape[-1])) for part in parts], -1)


def join_keys(first: Keys, second: Keys) -> Keys:
    return jax.tree.map(lambda a, b: jnp.concatenate([a, b], 2), first, second)


class BlockSparse(MultiHead):
    ignores_padding = True
    rotates = True

    @nn.nowrap
    def operands(self, query: Heads, key: Heads, value: Heads, mask: Valid) -> tuple[Queries, Keys]:
        """Labelled with their positions, and with the dropout mask that the Transformer would have."""
        (batch, rows, heads, _), length = query.shape, key.shape[1]

        def each_head(x: Array) -> Array:
            return jnp.broadcast_to(x, (batch, heads, x.shape[-1]))

        row_words = column_words = None
        if dropout := self.context.attention_mask((batch, heads, rows, length)):
            row_words, column_words = dropout.rows, each_head(dropout.columns)
        query, key, value = (transposed(x, 1, 2) for x in (self.rotated(query), self.rotated(key), value))
        return (
            Queries(query, (each_head(jnp.arange(rows)),), row_words),
            Keys(key, value, each_head(mask[:, None]), (each_head(jnp.arange(length)),), column_words),
        )

    @nn.nowrap
    def projected(self, x: Rows, mask: Valid) -> tuple[Queries, Keys]:
        query, key, value = self.heads(x, self.query, self.key, self.value)
        return self.operands(query, key, value, mask)

    @nn.nowrap
    def attend(self, queries: Queries, keys: Keys, pattern: Pattern) -> tuple[Vectors, Array]:
        rate = self.context.model.attention_dropout
        return block_sparse_attention(queries, keys, pattern, dropout=rate, on_cpu=self.context.on_cpu)

    @nn.nowrap
    def merge_vectors(self, output: Vectors, global_rows: Vectors | None = None) -> Rows:
        """`global_rows` replace the first rows of `output`."""
        if global_rows is not None:
            output = jnp.concatenate([global_rows, output[:, :, global_rows.shape[2] :]], 2)
        return self.merge(transposed(output, 1, 2))


class WithGlobalRows(BlockSparse):
    """A pattern whose first position attends to every other."""

    def first_row(self, x: Rows, mask: Valid, *, train: bool) -> FirstRow:
        return self.merge_vectors(self.global_rows(x, mask, 1))

    @nn.nowrap
    def global_weights(self) -> tuple[Array, Array, Array]:
        return self.query, self.key, self.value

    @nn.nowrap
    def global_rows(self, x: Rows, mask: Valid, rows: int) -> Vectors:
        """Full attention for a few rows. As q · (x W) = (W q) · x, the keys and values need not be formed."""
        query_weights, key_weights, value_weights = self.global_weights()
        (query,), columns = self.heads(x[:, :rows], query_weights), transposed(x)
        query = self.rotated(query) * query.shape[-1] ** -0.5
        if self.context.model.positions == "rotary":
            key = self.rotated(*self.heads(x, key_weights))
            scores = jnp.einsum("bqhd,bnhd->bhqn", query, key, preferred_element_type=jnp.float32)
        else:
            probes = jnp.einsum("bqhd,ehd->bhqe", query, self.by_head(key_weights).astype(x.dtype))
            scores = jnp.einsum("bhqe,ben->bhqn", probes, columns, preferred_element_type=jnp.float32)
        weights = jax.nn.softmax(scores + key_bias(mask)[:, None, None])
        weights = self.context.dropout(weights, "weights", self.context.model.attention_dropout)
        averages = jnp.einsum("bhqn,ben->bhqe", weights.astype(x.dtype), columns)
        return jnp.einsum("bhqe,ehd->bhqd", averages, self.by_head(value_weights).astype(x.dtype))
