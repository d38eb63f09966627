"""A damped moving average that feeds gated single-head attention.

Ma et al. 2023, "Mega: Moving Average Equipped Gated Attention".
"""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from lra_bench.encoders.context import Rows, Valid
from lra_bench.encoders.convolutional import Filtered
from lra_bench.encoders.layers import Dense
from lra_bench.kernels.channelwise import scale_channels
from lra_bench.kernels.impulse_response import diagonal_response
from lra_bench.kernels.long_convolution import Taps, long_convolution, two_sided
from lra_bench.kernels.relative_attention import Weighting, relative_attention
from lra_bench.specs import Count

normal = nn.initializers.normal
small = normal(0.02)


def _alternating_signs(key: Array, shape: tuple[int, ...]) -> Array:
    return small(key, shape) + jnp.broadcast_to(1 - 2 * (jnp.arange(shape[-1]) % 2), shape)


class Mega(Filtered):
    dimensions: Count = 16
    """Moving averages for each channel and direction."""
    query_width: Count | None = None
    """By default half the model's width."""
    value_width: Count | None = None
    """By default twice the model's width."""
    attention: Weighting = "softmax"
    chunk: Count | None = None
    """Attend only inside chunks of this many positions, at linear cost."""

    gates_residual = True

    def setup(self) -> None:
        width, length = self.context.model.width, self.context.length
        averages = 2 * width, self.dimensions
        self.smoothing = self.param("average_smoothing", normal(0.2), averages)
        self.damping = self.param("average_damping", normal(0.2), averages)
        self.into_state = self.param("into_state", _alternating_signs, averages)
        self.from_state = self.param("from_state", normal(1.0), averages)
        self.skip = self.param("skip", normal(1.0), (width,))

        depth, value_width = self.query_width or -(-width // 2), self.value_width or 2 * width
        dense = partial(Dense, kernel_init=small)
        self.shared, self.value, self.reset = dense(depth), dense(value_width), dense(value_width)
        self.update, self.candidate, self.out = dense(width), dense(width), dense(width, use_bias=False)
        self.scales = self.param("query_key_scales", small, (2, depth))
        self.offsets = self.param("query_key_offsets", nn.initializers.zeros, (2, depth))
        self.bias = self.param("relative_bias", small, (2 * min(self.chunk or length, length) - 1,))

    def make_filters(self) -> Taps:
        """h ← α·β·x + (1 - α·δ)·h in each dimension, read through η."""
        smoothing = nn.sigmoid(self.smoothing)
        log_decay = jnp.log1p(-jnp.minimum(smoothing * nn.sigmoid(self.damping), 1 - 1e-7))
        weights = smoothing * self.into_state * self.from_state * self.dimensions**-0.5
        responses = diagonal_response(log_decay, weights[:, None], self.context.length)
        return two_sided(responses.reshape(len(self.skip), 2, -1), self.skip)

    def __call__(self, x: Rows, mask: Valid, *, train: bool, residual: Rows | None = None) -> Rows:
        """What to add to `residual`, the block's input before any norm, to move it towards the candidate."""
        context, x = self.context, jnp.where(mask[..., None], x, 0)
        average = context.dropout(nn.silu(long_convolution(x, self.filters())), "average")
        shared = nn.silu(self.shared(average)).astype(jnp.float32)
        query, key = (scale_channels(shared, self.scales[i]) + self.offsets[i] for i in range(2))

        dropout = context.attention_mask((*mask.shape, len(self.bias) // 2 + 1))
        value = nn.silu(self.value(x))
        attended = relative_attention(
            query, key, value, mask, self.bias, self.attention, dropout, on_cpu=context.on_cpu
        )

        candidate = nn.silu(self.candidate(average) + self.out(attended * nn.silu(self.reset(average))))
        change = context.dropout(candidate, "candidate") - (x if residual is None else residual)
        return nn.sigmoid(self.update(average)) * change
