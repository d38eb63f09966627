"""One diagonal complex recurrence that all channels write to and read from, run in both directions."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex

from lra_bench.encoders.context import Context, FirstRow, Rows, Valid
from lra_bench.kernels.channelwise import scale_channels
from lra_bench.kernels.dense import project
from lra_bench.kernels.scan import steady_scan
from lra_bench.kernels.spectra import as_complex


class DiagonalRecurrence(nn.Module):
    """h ← decay · h + gain · (x B), and y = Re(h C) + skip · x. The directions share all but C."""

    context: Context

    ignores_padding = True

    def dynamics(self) -> tuple[Complex[Array, " modes"], Complex[Array, " modes"]]:
        """The decay and the gain of each mode."""
        raise NotImplementedError

    def make_maps(self, modes: int, into_deviation: float, from_deviation: float) -> None:
        """B and C, with Gaussian real and imaginary parts, and the skip connection."""
        width, normal = self.context.model.width, nn.initializers.normal
        self.into_state = self.param("into_state", normal(into_deviation), (2, width, modes))
        self.from_state = self.param("from_state", normal(from_deviation), (2, 2, modes, width))
        self.skip = self.param("skip", normal(1.0), (width,))

    def __call__(self, x: Rows, mask: Valid, *, train: bool) -> Rows:
        return self._first_rows(x.shape[1], x, mask)

    def first_row(self, x: Rows, mask: Valid, *, train: bool) -> FirstRow:
        return self._first_rows(1, x, mask)

    def _first_rows(self, rows: int, x: Rows, mask: Valid) -> Rows:
        decay, gain = self.dynamics()
        into_state = as_complex(self.into_state) * gain[None]
        x = jnp.where(mask[..., None], x, 0)
        parts = project(x, jnp.concatenate([into_state.real, into_state.imag], 1)).astype(jnp.float32)
        drive = jax.lax.complex(*jnp.split(parts, 2, -1))

        on_cpu = self.context.on_cpu
        both = steady_scan(decay, drive[:, :rows], on_cpu, False), steady_scan(decay, drive, on_cpu, True)[:, :rows]
        # Four products, because joining the states first would copy them twice more.
        y = scale_channels(x[:, :rows], self.skip)
        for states, real, imaginary in zip(both, *self.from_state, strict=True):
            y += project(states.real.astype(x.dtype), real) - project(states.imag.astype(x.dtype), imaginary)
        return y
