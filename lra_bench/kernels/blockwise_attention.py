"""Exact attention in plain JAX, a block of queries at a time, so that memory is linear in length.

The forward pass keeps only each row's log-sum-exp; the backward pass makes the weights and the dropout mask again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lra_bench.kernels.dense import wide_product
from lra_bench.kernels.dropout import Mask
from lra_bench.kernels.layout import split_blocks

Heads = Float[Array, "heads length depth"]

CPU_BLOCK_SCORES = 2**17
"""Half a megabyte of scores, which stays in a core's own cache."""
ACCELERATOR_BLOCK_SCORES = 2**27


def _forward_head(size: int, query: Array, key: Array, value: Array, bias: Array, mask: Mask | None) -> Any:
    # As one more channel of the product, the bias costs no pass over the scores.
    key_columns = jnp.concatenate([key.T, bias[None].astype(key.dtype)])
    query = jnp.pad(query, [(0, 0), (0, 1)], constant_values=1)

    def block(inputs: Any) -> tuple[Array, Array]:
        queries, rows = inputs
        scores = wide_product("qd,dk->qk", queries, key_columns)
        top = scores.max(-1, keepdims=True)
        weights = jnp.exp(scores - top)
        total = weights.sum(-1, keepdims=True)
        if mask:
            weights = Mask(rows, mask.columns, mask.rate).zero_dropped(weights)
        output = wide_product("qk,kd->qd", weights, value) / (total * (1 - mask.rate) if mask else total)
        return output.astype(value.dtype), (top + jnp.log(total))[:, 0]

    outputs = jax.lax.map(block, (split_blocks(query, size, 0), mask and split_blocks(mask.rows, size, 0)))
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: len(query)], outputs)


def _backward_head(size: int, inputs: Any, output: Array, log_total: Array, d_output: Array) -> Any:
    query, key, value, bias, mask = inputs
    key_columns, value_columns = key.T, value.T
    mean_d_weight = (output.astype(jnp.float32) * d_output).sum(-1)
    if mask:
        d_output = d_output / (1 - mask.rate)

    def block(sums: Any, inputs: Any) -> Any:
        queries, d_outputs, log_totals, means, rows, query_columns, d_output_columns = inputs
        weights = jnp.exp(wide_product("qd,dk->qk", queries, key_columns) + bias - log_totals[:, None])
        kept = Mask(rows, mask.columns, mask.rate).zero_dropped(weights) if mask else weights
        d_scores = kept * wide_product("qd,dk->qk", d_outputs, value_columns) - weights * means[:, None]
        d_scores, kept = d_scores.astype(key.dtype), kept.astype(key.dtype)
        d_keys = sums[0] + wide_product("dq,qk->dk", query_columns, d_scores)
        d_values = sums[1] + wide_product("dq,qk->dk", d_output_columns, kept)
        return (d_keys, d_values), wide_product("qk,kd->qd", d_scores, key)

    blocks = jax.tree.map(
        lambda x: split_blocks(x, size, 0), (query, d_output, log_total, mean_d_weight, mask and mask.rows)
    )
    # Transposed here, outside the loop: XLA's CPU product is up to ten times slower when its left side is transposed.
    columns = blocks[0].mT, blocks[1].mT
    zeros = jnp.zeros(key_columns.shape), jnp.zeros(value_columns.shape)
    (d_key, d_value), d_query = jax.lax.scan(block, zeros, (*blocks, *columns))
    d_query = d_query.reshape(-1, query.shape[-1])[: len(query)]
    return tuple(gradient.astype(query.dtype) for gradient in (d_query, d_key.T, d_value.T))


def queries_per_block(heads: int, keys: int, depth: int, on_cpu: bool) -> int:
    scores = CPU_BLOCK_SCORES if on_cpu else ACCELERATOR_BLOCK_SCORES // heads
    # With fewer queries than this, packing the keys for each product costs more than the cache saves.
    return max(16, 2 * depth, scores // keys)


def _over_heads(function: Callable[..., Any], on_cpu: bool, query: Heads, key: Heads, arguments: Any) -> Any:
    """A CPU takes one head at a time to stay in cache; an accelerator takes them all to stay busy."""
    heads, queries, depth = query.shape
    blocks = -(-queries // queries_per_block(heads, key.shape[1], depth, on_cpu))
    head = partial(function, -(-queries // blocks))
    return jax.lax.map(lambda one: head(*one), arguments) if on_cpu else jax.vmap(head)(*arguments)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attention(on_cpu: bool, query: Heads, key: Heads, value: Heads, bias: Array, mask: Mask | None) -> Heads:
    return _forward(on_cpu, query, key, value, bias, mask)[0]


def _forward(on_cpu: bool, *inputs: Any) -> Any:
    output, log_total = _over_heads(_forward_head, on_cpu, inputs[0], inputs[1], inputs)
    return output, (inputs, output, log_total)


def _backward(on_cpu: bool, saved: Any, d_output: Heads) -> Any:
    query, key = saved[0][:2]
    return *_over_heads(_backward_head, on_cpu, query, key, (*saved, d_output)), None, None


_attention.defvjp(_forward, _backward)


def blockwise_attention(query: Array, key: Array, value: Array, bias: Array, mask: Mask | None, on_cpu: bool) -> Array:
    """Arguments are those of `attention.plain_attention`."""
    batch, _, heads, depth = query.shape
    inputs = [x.swapaxes(1, 2).reshape(batch * heads, x.shape[1], -1) for x in (query * depth**-0.5, key, value)]
    if mask:
        mask = Mask(mask.rows.reshape(batch * heads, -1), mask.columns[:, 0].repeat(heads, 0), mask.rate)
    output = _attention(on_cpu, *inputs, bias.repeat(heads, 0), mask)
    return output.reshape(batch, heads, *output.shape[1:]).swapaxes(1, 2)
