"""MEGA's attention: one head, inside chunks, with a learned bias for each distance and a choice of weighting.

It takes a block of queries at a time and makes their weights again in the backward pass, so memory is linear in length.
"""

import math
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from lra_bench.kernels.attention import key_bias
from lra_bench.kernels.blockwise_attention import queries_per_block
from lra_bench.kernels.dense import project
from lra_bench.kernels.dropout import Mask
from lra_bench.kernels.layout import split_blocks
from lra_bench.kernels.long_convolution import lags_within
from lra_bench.kernels.usage import note_kernel

Weighting = Literal["softmax", "laplace"]

LAPLACE_MEAN = math.sqrt(1 / 2)
LAPLACE_DEVIATION = math.sqrt(1 / (4 * math.pi))


def _toeplitz(diagonals: Float[Array, " diagonals"], rows: int) -> Float[Array, "rows columns"]:
    """[i, j] is diagonals[j - i + rows - 1]. Copies read at a shorter stride shift by one each, with no gather."""
    count = len(diagonals)
    copies = jnp.tile(jnp.pad(diagonals, (0, 1)), rows)
    return copies[: rows * count].reshape(rows, count)[:, rows - 1 :]


def relative_attention(
    query: Float[Array, "batch length depth"],
    key: Float[Array, "batch length depth"],
    value: Float[Array, "batch length width"],
    valid: Bool[Array, "batch length"],
    bias: Float[Array, " offsets"],
    weighting: Weighting,
    dropout: Mask | None,
    *,
    on_cpu: bool,
) -> Float[Array, "batch length width"]:
    """`bias` goes by the key's position less the query's, with 0 in the middle; chunks are as long as it reaches.

    `dropout` is a mask for batch × length × the keys of a chunk.
    """
    note_kernel("blockwise")
    batch, length, depth = query.shape
    span = min(length, len(bias) // 2 + 1)
    chunks = -(-length // span)
    blocks = -(-span // queries_per_block(batch * chunks, span, depth, on_cpu))
    size = -(-span // blocks)
    bias = jnp.pad(lags_within(bias, span), (blocks * size - span, 0))
    biases = jnp.stack([bias[start * size :][: size + span - 1] for start in reversed(range(blocks))])

    def one_chunk(inputs: Any) -> Array:
        queries, keys, values, valid, mask = inputs
        scale = depth**-0.5 if weighting == "softmax" else 1 / jnp.maximum(valid.sum(), 1)
        key_columns = keys.T * scale

        @partial(jax.checkpoint, prevent_cse=False)
        def one_block(inputs: Any) -> Array:
            queries, diagonals, rows = inputs
            scores = project(queries, key_columns) + _toeplitz(diagonals, size) + key_bias(valid[None])
            if weighting == "softmax":
                weights = jax.nn.softmax(scores)
            else:
                weights = (1 + jax.lax.erf((scores - LAPLACE_MEAN) / (LAPLACE_DEVIATION * math.sqrt(2)))) / 2
            if mask:
                weights = mask.replace(rows=rows).apply(weights)
            return project(weights.astype(values.dtype), values)

        return jax.lax.map(one_block, (queries, biases, mask and mask.rows))

    def by_chunk(x: Array) -> Array:
        return split_blocks(x, span, 1).reshape(-1, span, *x.shape[2:])

    if dropout:
        dropout = Mask(
            split_blocks(by_chunk(dropout.rows), size, 1), dropout.columns[:, :span].repeat(chunks, 0), dropout.rate
        )
    queries, keys = split_blocks(by_chunk(query.astype(jnp.float32)), size, 1), by_chunk(key.astype(jnp.float32))
    inputs = queries, keys, by_chunk(value), by_chunk(valid), dropout
    output = jax.lax.map(one_chunk, inputs) if on_cpu else jax.vmap(one_chunk)(inputs)
    return output.reshape(batch, chunks, blocks * size, -1)[:, :, :span].reshape(batch, chunks * span, -1)[:, :length]
