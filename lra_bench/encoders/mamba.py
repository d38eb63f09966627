"""The selective state-space block. Gu and Dao 2023, "Mamba: Linear-Time Sequence Modeling with Selective State Spaces".

It is made bidirectional as in Zhu et al. 2024, "Vision Mamba": the two directions share the projections and the gate.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from lra_bench.encoders.context import Context, Rows, Valid
from lra_bench.encoders.layers import Dense
from lra_bench.encoders.state_space import fan_in_uniform, log_uniform, repeated
from lra_bench.kernels.channelwise import scale_channels, short_convolution
from lra_bench.kernels.selective_scan import selective_scan
from lra_bench.specs import Count, Positive

CHANNELS_PER_STEP_RANK = 16


class Mamba(nn.Module):
    context: Context
    modes: Count = 16
    expansion: Count = 2
    """Inner channels for each of the model's."""
    short_taps: Count = 4
    min_step: Positive = 0.001
    max_step: Positive = 0.1
    """The bias of the time steps starts log-uniform between these."""

    ignores_padding = True

    @nn.compact
    def __call__(self, x: Rows, mask: Valid, *, train: bool) -> Rows:
        width = x.shape[-1]
        inner, gate = (Dense(self.expansion * width, False, fan_in_uniform, name=name)(x) for name in ("inner", "gate"))
        inner = jnp.where(mask[..., None], inner, 0)
        mixed = self._direction("forwards", inner, mask) + self._direction("backwards", inner, mask)
        return Dense(width, False, fan_in_uniform, name="out")(mixed.astype(x.dtype) * nn.silu(gate))

    def _direction(self, name: str, x: Rows, mask: Valid) -> Rows:
        channels, reverse = x.shape[-1], name == "backwards"
        rank = -(-self.context.model.width // CHANNELS_PER_STEP_RANK)

        def inverse_softplus_of_step(key: Array) -> Array:
            step = jnp.exp(log_uniform(self.min_step, self.max_step)(key, (channels,)))
            return step + jnp.log(-jnp.expm1(-step))

        taps = self.param(f"{name}_taps", fan_in_uniform, (self.short_taps, channels))
        bias = self.param(f"{name}_bias", nn.initializers.zeros, (channels,))
        step_bias = self.param(f"{name}_step_bias", inverse_softplus_of_step)
        ladder = repeated(np.log(np.arange(1, self.modes + 1))[:, None])
        log_damping = self.param(f"{name}_log_damping", ladder, (self.modes, channels))
        skip = self.param(f"{name}_skip", nn.initializers.ones, (channels,))

        x = nn.silu(short_convolution(x, taps, 1 - self.short_taps if reverse else 0) + bias.astype(x.dtype))
        selection = Dense(rank + 2 * self.modes, False, fan_in_uniform, name=f"{name}_selection")(x)
        step, into_state, from_state = jnp.split(selection.astype(jnp.float32), [rank, rank + self.modes], -1)
        step = nn.softplus(Dense(channels, False, fan_in_uniform, name=f"{name}_step")(step) + step_bias)
        # A step of zero leaves the state as it is, so a masked position is passed over.
        step, on_cpu = jnp.where(mask[..., None], step, 0), self.context.on_cpu
        eigenvalues = -jnp.exp(log_damping)
        scanned = selective_scan(x, step, into_state, from_state, eigenvalues, on_cpu=on_cpu, reverse=reverse)
        return scanned + scale_channels(x, skip)
