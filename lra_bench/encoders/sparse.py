"""The fixed pattern of Child et al. 2019, "Generating Long Sequences with Sparse Transformers", in both directions."""

import math

import jax
import jax.numpy as jnp

from lra_bench.encoders.block_sparse import WithGlobalRows, block_numbers, join_keys, join_slots
from lra_bench.encoders.context import Rows, Valid
from lra_bench.kernels.block_sparse_attention import Pattern
from lra_bench.kernels.layout import split_blocks
from lra_bench.specs import Count

TILE = 32


class Sparse(WithGlobalRows):
    block: Count | None = None
    """By default √(summary_columns × length), up to a multiple of 32, which makes the cost least."""
    summary_columns: Count = 8
    """How many positions at the start of each block every query sees."""

    def __call__(self, x: Rows, mask: Valid, *, train: bool) -> Rows:
        block = self.block or TILE * math.ceil(math.sqrt(self.summary_columns * self.context.length) / TILE)
        block = min(block, x.shape[1])
        queries, keys = self.projected(x, mask)

        # The summary columns move to blocks of their own after the rest, which every query block lists.
        by_block = jax.tree.map(lambda a: split_blocks(a, block, 2), keys)
        summaries = jax.tree.map(lambda a: a[:, :, :, : self.summary_columns], by_block)
        others = by_block._replace(valid=by_block.valid.at[..., : self.summary_columns].set(False))
        others, summaries = jax.tree.map(lambda a: jax.lax.collapse(a, 2, 4), (others, summaries))

        key_block = block if block % TILE else TILE
        own = jnp.arange(others.valid.shape[2] // key_block).reshape(-1, block // key_block)
        table = join_slots(own, own.size + block_numbers(summaries.valid.shape[2], key_block).T)
        output, _ = self.attend(queries, join_keys(others, summaries), Pattern(block, key_block, table))
        return self.merge_vectors(output, self.global_rows(x, mask, 1))
