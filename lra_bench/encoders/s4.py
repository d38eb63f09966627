"""A state-space model for each channel, whose matrix is diagonal plus rank one and starts as HiPPO-LegS.

Gu, Goel and Ré 2022, "Efficiently Modeling Long Sequences with Structured State Spaces".
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from lra_bench.encoders.convolutional import Convolutional
from lra_bench.encoders.state_space import StateSize, hippo_modes, log_uniform, repeated
from lra_bench.kernels.impulse_response import matrix_response
from lra_bench.kernels.long_convolution import Taps, two_sided
from lra_bench.kernels.spectra import as_complex
from lra_bench.specs import Positive


def _as_real(vector: Complex[Array, "*batch modes"]) -> Float[Array, "*batch state"]:
    return jnp.concatenate([vector.real, vector.imag], -1)


class S4(Convolutional):
    state: StateSize = 64
    min_step: Positive = 0.001
    max_step: Positive = 0.1
    """Time steps start log-uniform between these. A channel remembers about 1/step positions."""

    def setup(self) -> None:
        width, modes = self.context.model.width, self.state // 2
        frequencies, gains = hippo_modes(self.state)
        gains = np.stack([gains, 0 * gains])[:, None]
        self.log_step = self.param("log_step", log_uniform(self.min_step, self.max_step), (width,))
        self.log_damping = self.param("eigen_log_damping", repeated(np.log(0.5)), (width, modes))
        self.frequency = self.param("eigen_frequency", repeated(frequencies), (width, modes))
        self.low_rank = self.param("low_rank", repeated(gains * 0.5**0.5), (2, width, modes))
        self.into_state = self.param("into_state", repeated(gains), (2, width, modes))
        self.from_state = self.param("from_state", nn.initializers.normal(0.5**0.5), (2, width, 2, modes))
        self.skip = self.param("skip", nn.initializers.normal(1.0), (width,))

    def make_filters(self) -> Taps:
        """The bilinear rule: with R = (I - step·A/2)⁻¹, the transition is 2R - I and the input is step·R·b.

        A = Λ - p p* over all modes. On the real and imaginary parts of the kept half, p p* acts as 2 p pᵀ.
        """
        step = jnp.exp(self.log_step)[:, None]
        diagonal = 1 / (1 - step / 2 * (-jnp.exp(self.log_damping) + 1j * self.frequency))
        p, b = as_complex(self.low_rank), as_complex(self.into_state)

        # Sherman and Morrison: R = diagonal - column · rowᵀ.
        row, column = _as_real(diagonal.conj() * p), step * _as_real(diagonal * p)
        column /= 1 + (_as_real(p) * column).sum(-1, keepdims=True)
        real, imaginary = (part[:, None] * jnp.eye(self.state // 2)[None] for part in (diagonal.real, diagonal.imag))
        resolvent = jnp.block([[real, -imaginary], [imaginary, real]]) - column[:, :, None] * row[:, None]
        into_state = step * (_as_real(diagonal * b) - column * (row * _as_real(b)).sum(-1, keepdims=True))

        transition = 2 * resolvent - jnp.eye(self.state)[None]
        from_state = 2 * _as_real(as_complex(self.from_state).conj())
        return two_sided(matrix_response(transition, into_state, from_state, self.context.length), self.skip)
