"""Window, global and random blocks. Zaheer et al. 2020, "Big Bird: Transformers for Longer Sequences"."""

import jax
import jax.numpy as jnp

from lra_bench.encoders.block_sparse import WithGlobalRows, block_numbers, join_slots
from lra_bench.encoders.context import Rows, Valid
from lra_bench.errors import InputError
from lra_bench.kernels.block_sparse_attention import Pattern
from lra_bench.kernels.layout import split_blocks
from lra_bench.specs import Count, Natural


class BigBird(WithGlobalRows):
    block: Count = 64
    window_blocks: Count = 3
    """An odd number, which counts the query's own block."""
    global_blocks: Count = 2
    """How many of the first blocks see, and are seen by, all."""
    random_blocks: Natural = 3

    def setup(self) -> None:
        super().setup()
        if self.window_blocks % 2 == 0:
            raise InputError(f"BigBird.window_blocks = {self.window_blocks} must be odd, to centre the window.")
        blocks = -(-self.context.length // self.block)
        shape = self.context.model.heads, blocks, blocks
        self.lots = self.variable("constants", "lots", lambda: jax.random.uniform(self.make_rng("params"), shape))

    def __call__(self, x: Rows, mask: Valid, *, train: bool) -> Rows:
        block = min(self.block, x.shape[1])
        queries, keys = self.projected(x, mask)
        own = block_numbers(x.shape[1], block)
        blocks, side = len(own), min(self.window_blocks // 2, len(own))

        def attend_rows(rows: slice, table: jax.Array) -> jax.Array:
            some = jax.tree.map(lambda a: a[:, :, rows], queries)
            return self.attend(some, keys, Pattern(block, block, table))[0]

        if blocks <= self.global_blocks:
            return self.merge_vectors(attend_rows(slice(None), own.T.repeat(blocks, 0)))

        # Of the blocks that hold a real token and are not yet seen, each query block takes those with the highest lots.
        real = split_blocks(mask, block, 1).any(-1)[:, None, None]
        unseen = (abs(own - own.T) > side) & (self.global_blocks <= own.T)
        lots = jnp.where(real & unseen, self.lots.value[:, :blocks, :blocks], -1)
        highest, random = jax.lax.top_k(lots, min(self.random_blocks, blocks))
        random = jnp.where(highest < 0, -1, random)
        table = join_slots(own[: self.global_blocks].T, own + jnp.arange(-side, side + 1), random)

        border = self.global_blocks * block
        global_rows = attend_rows(slice(border), own.T.repeat(self.global_blocks, 0))
        other_rows = attend_rows(slice(border, None), table[:, :, self.global_blocks :])
        return self.merge_vectors(jnp.concatenate([global_rows, other_rows], 2))
