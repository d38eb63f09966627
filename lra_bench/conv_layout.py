"""Keeps convolutions fast inside loops on a CPU, for mixers that use `nn.Conv` or its kin.

XLA's fast convolution needs one order of axes, and XLA arranges that only outside loops (JAX's issue tracker:
"Convolution is significantly slower inside a loop body"). A weight's gradient has another order, and every micro-batch
runs in a loop, where it would take up to 25 times as long.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax._src.lax.convolution import _conv_general_dilated_lower
from jax.interpreters import mlir


def arrange_convolutions() -> None:
    """From now on, compile every convolution for a CPU with its channels last."""
    mlir.register_lowering(jax.lax.conv_general_dilated_p, _lower, platform="cpu")


def _channels_last(axes: int) -> jax.lax.ConvDimensionNumbers:
    values = (0, axes - 1, *range(1, axes - 1))
    return jax.lax.ConvDimensionNumbers(values, (axes - 1, axes - 2, *range(axes - 2)), values)


def _lower(context: Any, *operands: Any, **settings: Any) -> Any:
    order = settings["dimension_numbers"]
    if order == _channels_last(len(order.lhs_spec)) and settings["batch_group_count"] == 1:
        return _conv_general_dilated_lower(context, *operands, **settings, expand_complex_convolutions=True)
    return mlir.lower_fun(partial(_rearranged, **settings), multiple_results=False)(context, *operands)


def _rearranged(inputs: jax.Array, weights: jax.Array, **settings: Any) -> jax.Array:
    given, wanted = settings["dimension_numbers"], _channels_last(inputs.ndim)
    inputs = jnp.moveaxis(inputs, given.lhs_spec, wanted.lhs_spec)
    weights = jnp.moveaxis(weights, given.rhs_spec, wanted.rhs_spec)
    # Groups of examples become groups of channels: XLA would expand the former into a slow order again.
    groups = settings["batch_group_count"]
    inputs = jax.lax.collapse(jnp.moveaxis(inputs.reshape(groups, -1, *inputs.shape[1:]), 0, -2), inputs.ndim - 1)
    settings |= {
        "dimension_numbers": wanted,
        "feature_group_count": settings["feature_group_count"] * groups,
        "batch_group_count": 1,
        "out_sharding": None,
    }
    outputs = jax.lax.conv_general_dilated_p.bind(inputs, weights, **settings)
    return jnp.moveaxis(outputs, wanted.out_spec, given.out_spec)
