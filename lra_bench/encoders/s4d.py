"""A diagonal state-space model for each channel.

Gu, Gupta, Goel and Ré 2022, "On the Parameterization and Initialization of Diagonal State Space Models".
"""

from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from lra_bench.encoders.convolutional import Convolutional
from lra_bench.encoders.state_space import StateSize, hippo_modes, log_uniform, repeated
from lra_bench.kernels.impulse_response import diagonal_response
from lra_bench.kernels.long_convolution import Taps, two_sided
from lra_bench.kernels.spectra import as_complex
from lra_bench.specs import Positive


class S4D(Convolutional):
    state: StateSize = 64
    start: Literal["inv", "lin", "legs"] = "inv"
    """The paper's S4D-Inv, S4D-Lin or S4D-LegS frequencies."""
    min_step: Positive = 0.001
    max_step: Positive = 0.1
    """Time steps start log-uniform between these. A channel remembers about 1/step positions."""

    def setup(self) -> None:
        width, modes = self.context.model.width, self.state // 2
        self.log_step = self.param("log_step", log_uniform(self.min_step, self.max_step), (width,))
        self.log_damping = self.param("eigen_log_damping", repeated(np.log(0.5)), (width, modes))
        self.frequency = self.param("eigen_frequency", repeated(self._frequencies()), (width, modes))
        self.from_state = self.param("from_state", nn.initializers.normal(0.5**0.5), (2, width, 2, modes))
        self.skip = self.param("skip", nn.initializers.normal(1.0), (width,))

    def _frequencies(self) -> np.ndarray:
        mode = np.arange(self.state // 2)
        if self.start == "inv":
            return self.state / np.pi * (self.state / (2 * mode + 1) - 1)
        return np.pi * mode if self.start == "lin" else hippo_modes(self.state)[0]

    def make_filters(self) -> Taps:
        """Zero-order hold. The input weights are ones, as only their product with the output weights matters."""
        eigenvalues = -jnp.exp(self.log_damping) + 1j * self.frequency
        exponents = jnp.exp(self.log_step)[:, None] * eigenvalues
        weights = 2 * as_complex(self.from_state) * (jnp.expm1(exponents) / eigenvalues)[:, None]
        return two_sided(diagonal_response(exponents, weights, self.context.length), self.skip)
