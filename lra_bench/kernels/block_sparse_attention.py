"""Softmax attention in which each block of queries sees only the blocks of keys that a table lists for it.

A tile is one block of queries with its keys. Tiles are taken a cache-sized group at a time, and the backward pass
makes their weights again, so the work is that of the listed blocks and no score is stored.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from lra_bench.kernels.attention import HIDDEN
from lra_bench.kernels.blockwise_attention import ACCELERATOR_BLOCK_SCORES, CPU_BLOCK_SCORES
from lra_bench.kernels.dense import wide_product
from lra_bench.kernels.dropout import Mask
from lra_bench.kernels.fusion import stored_on_cpu
from lra_bench.kernels.layout import split_blocks
from lra_bench.kernels.usage import note_kernel

Vectors = Float[Array, "batch heads length depth"]
Labels = tuple[Int[Array, "batch heads length"], ...]
Rule = Callable[[Labels, Labels], Array]
"""Whether a query may see a key, element by element, from their labels."""


class Queries(NamedTuple):
    """Every field has its length on the third axis, so one `tree.map` slices, joins or reorders them all."""

    vectors: Vectors
    labels: Labels
    dropout_words: UInt32[Array, "batch heads length"] | None
    """The rows of a dropout `Mask`. They travel with their tokens, so a pair's fate does not depend on its tile."""


class Keys(NamedTuple):
    vectors: Vectors
    values: Vectors
    valid: Bool[Array, "batch heads length"]
    labels: Labels
    dropout_words: UInt32[Array, "batch heads length"] | None


class Pattern(NamedTuple):
    query_block: int
    key_block: int
    table: Int[Array, "*#batch_and_heads query_blocks slots"]
    """The key blocks of each query block. One listed twice counts once; one that does not exist is skipped."""
    rule: Rule | None = None
    """Narrows the listed blocks to single pairs."""


class _Tiles(NamedTuple):
    """Groups × tiles × …, for all but the keys' and values' vectors, which stay where they are until needed."""

    queries: Queries
    table: Array
    valid: Array
    key_labels: Labels
    key_words: Array | None


def _fetch(blocks: Float[Array, "blocks size depth"], table: Array) -> Float[Array, "tiles keys depth"]:
    return jax.lax.collapse(blocks.at[table].get(mode="promise_in_bounds"), 1, 3)


def _add_back(blocks: Float[Array, "blocks depth size"], table: Array, fetched: Array) -> Array:
    """The transpose of `_fetch`, on columns, which is how the backward products leave their results."""
    by_slot = fetched.reshape(*fetched.shape[:2], table.shape[1], -1).swapaxes(1, 2)
    return blocks.at[table].add(by_slot, mode="promise_in_bounds")


def _scores(rule: Rule | None, tiles: _Tiles, keys: Array) -> Float[Array, "tiles queries keys"]:
    visible = tiles.valid[:, None]
    if rule:
        visible &= rule(tuple(x[..., None] for x in tiles.queries.labels), tuple(x[:, None] for x in tiles.key_labels))
    return jnp.where(visible, wide_product("tqd,tkd->tqk", tiles.queries.vectors, keys), HIDDEN)


def _zero_dropped(rate: float, tiles: _Tiles, weights: Array) -> Array:
    rows, columns = tiles.queries.dropout_words, tiles.key_words
    return weights if rows is None or columns is None else Mask(rows, columns, rate).zero_dropped(weights)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _attention(rule: Rule | None, rate: float, groups: _Tiles, keys: Array, values: Array) -> tuple[Array, Array]:
    def group(tiles: _Tiles) -> tuple[Array, Array]:
        scores = _scores(rule, tiles, _fetch(keys, tiles.table))
        # The two floors matter only to a query that sees nothing: its weights and its output are then zero.
        top = jnp.maximum(scores.max(-1, keepdims=True), HIDDEN / 2)
        weights = jnp.exp(scores - top)
        total = jnp.maximum(weights.sum(-1, keepdims=True), 1)
        output = wide_product("tqk,tkd->tqd", _zero_dropped(rate, tiles, weights), _fetch(values, tiles.table))
        return (output / (total * (1 - rate))).astype(values.dtype), (top + jnp.log(total))[..., 0]

    return jax.lax.map(group, groups)


def _forward(rule: Rule | None, rate: float, *inputs: Any) -> Any:
    outputs = _attention(rule, rate, *inputs)
    return outputs, (*inputs, *outputs)


def _backward(rule: Rule | None, rate: float, saved: Any, cotangents: tuple[Array, Array]) -> Any:
    groups, keys, values, output, log_total = saved
    d_output, d_log_total = cotangents
    offset = stored_on_cpu(output.astype(jnp.float32) * d_output).sum(-1) - d_log_total
    d_output = stored_on_cpu(d_output / (1 - rate))

    def group(sums: tuple[Array, Array], inputs: Any) -> Any:
        tiles, d_outputs, log_totals, offsets, query_columns, d_output_columns = inputs
        tile_keys = _fetch(keys, tiles.table)
        weights = jnp.exp(_scores(rule, tiles, tile_keys) - log_totals[..., None])
        kept = _zero_dropped(rate, tiles, weights)
        d_weights = wide_product("tqd,tkd->tqk", d_outputs, _fetch(values, tiles.table))
        d_scores = (kept * d_weights - weights * offsets[..., None]).astype(keys.dtype)
        d_keys = _add_back(sums[0], tiles.table, wide_product("tdq,tqk->tdk", query_columns, d_scores))
        d_values = _add_back(
            sums[1], tiles.table, wide_product("tdq,tqk->tdk", d_output_columns, kept.astype(keys.dtype))
        )
        return (d_keys, d_values), wide_product("tqk,tkd->tqd", d_scores, tile_keys).astype(keys.dtype)

    # Transposed here, outside the loop: XLA's CPU product is up to ten times slower when its left side is transposed.
    columns = stored_on_cpu((groups.queries.vectors.mT, d_output.mT))
    zeros = jnp.zeros(keys.mT.shape), jnp.zeros(values.mT.shape)
    (d_keys, d_values), d_queries = jax.lax.scan(group, zeros, (groups, d_output, log_total, offset, *columns))
    nothing = jax.tree.map(lambda _: None, groups)
    d_groups = nothing._replace(queries=nothing.queries._replace(vectors=d_queries))
    return d_groups, *stored_on_cpu((d_keys.mT.astype(keys.dtype), d_values.mT.astype(values.dtype)))


_attention.defvjp(_forward, _backward)


def block_sparse_attention(
    queries: Queries, keys: Keys, pattern: Pattern, *, dropout: float, on_cpu: bool
) -> tuple[Vectors, Float[Array, "batch heads length"]]:
    """Each query's output and the log-sum-exp of its scores; zeros and `HIDDEN / 2` for a query that sees no key."""
    note_kernel("block_sparse")
    batch, heads, length, depth = queries.vectors.shape
    query_blocks, slots = pattern.table.shape[-2:]
    key_blocks = -(-keys.valid.shape[2] // pattern.key_block)
    tile_count = batch * heads * query_blocks

    def blocks(tokens: Any, size: int) -> Any:
        return jax.tree.map(lambda x: split_blocks(x, size, 2).reshape(-1, size, *x.shape[3:]), tokens)

    listed = jnp.broadcast_to(pattern.table, (batch, heads, query_blocks, slots))
    repeated = jnp.tril(listed[..., :, None] == listed[..., None, :], -1).any(-1)
    counts = (listed >= 0) & (listed < key_blocks) & ~repeated
    first_block = key_blocks * jnp.arange(batch * heads).reshape(batch, heads, 1, 1)
    table = (first_block + jnp.where(counts, listed, 0)).reshape(tile_count, slots)

    keys = blocks(keys, pattern.key_block)
    valid, key_labels, key_words = jax.tree.map(
        lambda x: x[table].reshape(tile_count, -1), (keys.valid, keys.labels, keys.dropout_words)
    )
    valid &= counts.reshape(tile_count, slots).repeat(pattern.key_block, 1)
    queries = blocks(queries._replace(vectors=queries.vectors * depth**-0.5), pattern.query_block)

    budget = CPU_BLOCK_SCORES if on_cpu else ACCELERATOR_BLOCK_SCORES
    group_count = -(-tile_count // max(1, budget // (pattern.query_block * slots * pattern.key_block)))
    groups = jax.tree.map(
        lambda x: split_blocks(x, -(-tile_count // group_count), 0),
        _Tiles(queries, table, valid, key_labels, key_words),
    )
    rate = 0.0 if key_words is None else dropout
    outputs = _attention(pattern.rule, rate, stored_on_cpu(groups), keys.vectors, keys.values)
    return jax.tree.map(
        lambda x: x.reshape(-1, *x.shape[2:])[:tile_count].reshape(batch, heads, -1, *x.shape[3:])[:, :, :length],
        outputs,
    )
