"""What the backbone tells a mixer about its place in the model."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from lra_bench.kernels.dropout import Mask, Noise, dropout
from lra_bench.kernels.layout import Rows as Rows
from lra_bench.specs import ComputeSpec, ModelSpec

FirstRow = Float[Array, "batch 1 width"]
Valid = Bool[Array, "batch length"]


@dataclass(frozen=True)
class Context:
    """A mixer that declares a field `context: Context` is given one."""

    model: ModelSpec
    compute: ComputeSpec
    """With `platform` settled: never `auto`."""
    length: int
    """Positions in a full row. A mixer that ignores padding may be called with fewer."""
    layer: int = 0
    noise: Noise | None = None
    """This layer's randomness in this step; None outside training."""

    @property
    def dtype(self) -> Any:
        """Of activations. Weights are always float32."""
        return jnp.dtype(self.compute.dtype)

    @property
    def on_cpu(self) -> bool:
        return self.compute.platform == "cpu"

    def noise_at(self, site: str) -> Noise | None:
        return None if self.noise is None else self.noise.at(site)

    def attention_mask(self, shape: tuple[int, ...]) -> Mask | None:
        """Which attention weights are dropped. None where all are kept."""
        noise, rate = self.noise_at("weights"), self.model.attention_dropout
        return noise.mask(shape, rate) if noise is not None and rate else None

    def dropout(self, x: Array, site: str, rate: float | None = None) -> Array:
        """Dropout on batch × … × rows × columns whose mask no sharding or trimming changes. Name each site apart."""
        return dropout(x, self.model.dropout if rate is None else rate, self.noise_at(site))
