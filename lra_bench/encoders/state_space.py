"""Starting values that the state-space mixers share. A complex weight is stored with its two parts on a first axis."""

from typing import Annotated

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from msgspec import Meta

StateSize = Annotated[int, Meta(ge=2, le=4096, multiple_of=2)]
"""Real dimensions. The eigenvalues come in conjugate pairs, and one mode of each pair is kept."""

fan_in_uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
"""Within ±1/√fan-in, which is where the weights of Hyena and Mamba start."""


def repeated(values: float | np.ndarray) -> nn.initializers.Initializer:
    """Starts a weight at these values, broadcast to its shape."""
    return nn.initializers.constant(np.asarray(values, np.float32))


def log_uniform(smallest: float, largest: float) -> nn.initializers.Initializer:
    """Starts a weight as the logarithm of a time step, uniformly between those of these two."""

    def draw(key: Array, shape: tuple[int, ...]) -> Array:
        return jnp.log(smallest) + jax.random.uniform(key, shape) * jnp.log(largest / smallest)

    return draw  # type: ignore[return-value]


def hippo_modes(state: int) -> tuple[Float[np.ndarray, " modes"], Float[np.ndarray, " modes"]]:
    """The frequencies and the input b of HiPPO-LegS, in the basis where it is diag(-1/2 + i·frequencies) - b b*/2.

    Gu et al. 2020, "HiPPO". Each basis vector's phase is chosen to make b real, so every LAPACK gives the same answer.
    """
    roots = np.sqrt(2 * np.arange(state) + 1)
    below = np.tril(np.outer(roots, roots), -1)
    frequencies, basis = np.linalg.eigh(-0.5j * (below.T - below))
    return frequencies[state // 2 :], np.abs(roots @ basis)[state // 2 :]
