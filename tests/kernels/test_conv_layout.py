"""Rearranged convolutions give what the definition gives, and reach XLA in the order that it runs fast."""

import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from training.arrangements import spec_with

from lra_bench import devices

# The input's positions, the kernel's size, groups, stride, the kernel's dilation.
CASES = [
    ((17,), (5,), 1, 1, 1),
    ((17,), (4,), 6, 1, 1),
    ((18,), (3,), 2, 2, 2),
    ((7, 9), (2, 3), 1, 1, 2),
    ((7, 9), (3, 2), 3, 2, 1),
]


@pytest.fixture(autouse=True)
def started():
    devices.start(spec_with(devices=1))


def by_definition(x, kernel, groups, stride, dilation):
    taps = kernel.shape[:-2]
    sizes = [(n - dilation * (k - 1) - 1) // stride + 1 for n, k in zip(x.shape[1:-1], taps, strict=True)]
    total = 0
    for tap in np.ndindex(taps):
        window = x[:, *(slice(k * dilation, None, stride) for k in tap)][:, *map(slice, sizes)]
        pairs = zip(jnp.split(window, groups, -1), jnp.split(kernel[tap], groups, -1), strict=True)
        total += jnp.concatenate([values @ weights for values, weights in pairs], -1)
    return total


@pytest.mark.parametrize(("positions", "taps", "groups", "stride", "dilation"), CASES)
def test_outputs_and_gradients_in_a_loop(positions, taps, groups, stride, dilation):
    random = np.random.default_rng(0)
    batches = random.normal(size=(2, 3, *positions, 6)).astype(np.float32)
    kernel = random.normal(size=(*taps, 6 // groups, 12)).astype(np.float32) / 4
    layer = nn.Conv(12, taps, stride, "VALID", kernel_dilation=dilation, feature_group_count=groups, use_bias=False)

    def looped(convolve):
        def with_gradients(x):
            outputs, backward = jax.vjp(convolve, x, kernel)
            return outputs, *backward(jnp.sin(outputs))

        return jax.jit(lambda batches: jax.lax.map(with_gradients, batches))

    ours = looped(lambda x, kernel: layer.apply({"params": {"kernel": kernel}}, x))
    plain = looped(lambda x, kernel: by_definition(x, kernel, groups, stride, dilation))
    with jax.default_device(jax.devices("cpu")[0]):
        for actual, expected in zip(ours(batches), plain(batches), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
        program = ours.lower(batches).as_text()

    spatial = ", ".join(map(str, range(len(taps))))
    assert (
        re.findall(r"dim_numbers = (.*?\]->\[.*?\])", program)
        == [f"[b, {spatial}, f]x[{spatial}, i, o]->[b, {spatial}, f]"] * 3
    )
    assert set(re.findall(r"batch_group_count = (\d+)", program)) == {"1"}
