"""Softmax attention for mixers whose keys differ from their queries in number, or from their values in depth."""

from jaxtyping import Array, Bool

from lra_bench.encoders.context import Context
from lra_bench.kernels.attention import Heads, key_bias, plain_attention
from lra_bench.kernels.blockwise_attention import blockwise_attention
from lra_bench.kernels.usage import note_kernel


def cross_attention(
    context: Context, query: Heads, key: Heads, value: Heads, valid: Bool[Array, "batch keys"], *, drops: bool = True
) -> Heads:
    """`drops` applies the model's attention dropout in training."""
    batch, queries, heads, _ = query.shape
    mask = context.attention_mask((batch, heads, queries, key.shape[1])) if drops else None
    if queries == 1 or context.compute.attention == "plain":
        return plain_attention(query, key, value, key_bias(valid), mask)
    note_kernel("blockwise")
    return blockwise_attention(query, key, value, key_bias(valid), mask, context.on_cpu)
