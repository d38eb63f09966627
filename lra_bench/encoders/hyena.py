"""Long convolutions with implicit filters, alternating with gates.

Poli et al. 2023, "Hyena Hierarchy: Towards Larger Convolutional Language Models".
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lra_bench.encoders.context import FirstRow, Rows, Valid
from lra_bench.encoders.convolutional import Filtered
from lra_bench.encoders.layers import Dense
from lra_bench.encoders.state_space import fan_in_uniform
from lra_bench.kernels.channelwise import short_convolution
from lra_bench.kernels.dense import project
from lra_bench.kernels.layout import transposed
from lra_bench.kernels.long_convolution import Taps, first_convolved_row, long_convolution, two_sided
from lra_bench.specs import Count, Positive

SHORT_TAPS = 3
WINDOW_END = 0.01
LONGEST_REACH_IN_ROWS = 1.5


class Hyena(Filtered):
    order: Count = 2
    """How many long convolutions there are, each followed by a gate."""
    filter_width: Count = 64
    """Of the two hidden layers of the network that maps a distance to the filters' values."""
    bands: Count = 8
    """Harmonics of the row's length among that network's inputs."""
    frequency: Positive = 10.0
    """Of the sines in its first layer."""
    shortest_reach: Positive = 16.0
    """The distance at which the first channel's window falls to 1%. The last channel's is 1.5 rows."""

    def setup(self) -> None:
        width = self.context.model.width
        self.streams = [Dense(width) for _ in range(self.order + 1)]
        self.short_taps = self.param("short_taps", fan_in_uniform, (SHORT_TAPS, (self.order + 1) * width))
        self.filter_hidden = [Dense(self.filter_width, kernel_init=nn.initializers.lecun_uniform()) for _ in range(2)]
        self.filter_out = self.param(
            "filter_out", nn.initializers.normal(self.filter_width**-0.5), (self.order * width * 2, self.filter_width)
        )
        self.skip = self.param("skip", nn.initializers.normal(1.0), (self.order, width))
        self.out = Dense(width)

    def make_filters(self) -> list[Taps]:
        length, width = self.context.length, self.context.model.width
        hidden = jnp.sin(self.filter_hidden[1](jnp.sin(self.frequency * self.filter_hidden[0](self._distances()))))
        responses = project(self.filter_out, transposed(hidden)).reshape(self.order, width, 2, length)
        reach = np.geomspace(self.shortest_reach, LONGEST_REACH_IN_ROWS * length, width, dtype=np.float32)
        responses *= jnp.exp(jnp.log(WINDOW_END) / reach[:, None] * jnp.arange(length)[None])[None, :, None]
        # Unit energy keeps the output's size from growing with the reach.
        responses *= jax.lax.rsqrt(jnp.square(responses).sum((2, 3), keepdims=True) + 1e-12)
        return [two_sided(*parts) for parts in zip(responses, self.skip, strict=True)]

    def _distances(self) -> Float[Array, "length features"]:
        fraction = jnp.arange(self.context.length)[:, None] / self.context.length
        angles = 2 * jnp.pi * fraction * jnp.arange(1, self.bands + 1)[None]
        return jnp.concatenate([fraction, jnp.cos(angles), jnp.sin(angles)], 1)

    def __call__(self, x: Rows, mask: Valid, *, train: bool) -> Rows:
        value, taps, gate = self._before_last_convolution(x, mask)
        return self.out(gate * long_convolution(value, taps))

    def first_row(self, x: Rows, mask: Valid, *, train: bool) -> FirstRow:
        value, taps, gate = self._before_last_convolution(x, mask)
        return self.out(gate[:, :1] * first_convolved_row(value, taps))

    def _before_last_convolution(self, x: Rows, mask: Valid) -> tuple[Rows, Taps, Rows]:
        def real(x: Rows) -> Rows:
            return jnp.where(mask[..., None], x, 0)

        value, *gates = (
            real(short_convolution(real(stream(x)), taps, -(SHORT_TAPS // 2)))
            for stream, taps in zip(self.streams, jnp.split(self.short_taps, self.order + 1, 1), strict=True)
        )
        filters = self.filters()
        for gate, taps in zip(gates[:-1], filters[:-1], strict=True):
            value = gate * long_convolution(value, taps)
        return value, filters[-1], gates[-1]
