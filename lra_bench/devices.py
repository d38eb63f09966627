"""Starting JAX on the right hardware, and describing that hardware."""

import importlib.util
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from lra_bench.console import console
from lra_bench.conv_layout import arrange_convolutions
from lra_bench.errors import InputError
from lra_bench.machine import cores, installed_accelerator, processor_name
from lra_bench.specs import RunSpec

CPU_FLAGS = (
    # XLA stops at 256 bits by default. Element-wise work is twice as fast with AVX-512, and unchanged without it.
    "--xla_cpu_prefer_vector_width=512",
    # An FFT that threads share rounds differently from call to call, so that no FNet run would repeat.
    "--xla_cpu_multi_thread_eigen=false",
    # By default XLA aborts the process when one core waits 40 seconds for another, which a long step can take.
    "--xla_cpu_collective_call_warn_stuck_timeout_seconds=86400",
    "--xla_cpu_collective_call_terminate_timeout_seconds=86400",
)


def start(spec: RunSpec, processes: int = 1) -> RunSpec:
    """Start JAX's backend for this run, unless it is running, and return the spec with its hardware settled.

    The run's `processes` use the same number of devices each, and `Compute.devices` counts them all.
    """
    compute, batch = spec.compute, spec.training.batch_size
    if batch < processes:
        raise InputError(f"{processes} processes cannot share a batch of {batch}.")
    if (compute.devices or 0) % processes:
        raise InputError(f"{processes} processes cannot share Compute.devices = {compute.devices} equally.")
    asked, share = (compute.devices or 0) // processes, batch // processes
    if not jax._src.xla_bridge.backends_are_initialized():  # type: ignore[attr-defined]
        os.environ["XLA_FLAGS"] = " ".join([*CPU_FLAGS, os.environ.get("XLA_FLAGS", "")])
        # One device for each core, with examples of its own, beats sharing every operation among the cores.
        jax.config.update("jax_num_cpu_devices", asked or min(cores(), share))
        if compute.platform == "cpu":
            jax.config.update("jax_platforms", "cpu")
        _configure_cache()
    arrange_convolutions()

    platform = jax.default_backend() if compute.platform == "auto" else compute.platform
    try:
        available = jax.device_count(platform)
    except RuntimeError:
        raise InputError(f"JAX sees no {platform.upper()} here. {_how_to_use(platform)}") from None
    if (compute.devices or 0) > available:
        raise InputError(f"Compute.devices = {compute.devices}, but JAX sees {available} {platform.upper()} device(s).")
    if platform == "cpu" and compute.platform == "auto" and (idle := installed_accelerator()):
        console.print(f"Running on the CPU although this machine has a {idle.upper()}. {_how_to_use(idle)}")
    counts = [len(jax.local_devices(process, platform)) for process in range(processes)]
    if min(counts) < max(counts):
        raise InputError(f"The processes need equal numbers of devices, but have {counts}.")
    devices = compute.devices or processes * (math.gcd if spec.model.norm == "batch" else min)(counts[0], share)
    return replace(spec, compute=replace(compute, platform=platform, devices=devices))  # type: ignore[arg-type]


def _configure_cache() -> None:
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        # Keyed by processor: code compiled for one can crash another that shares this home folder.
        folder = platformdirs.user_cache_path("lra-bench-xla") / processor_name().replace("/", "-")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@contextmanager
def compilation_cache_off() -> Iterator[None]:
    """JAX decides once whether to use its cache, unless the cache is reset."""
    enabled = jax.config.jax_enable_compilation_cache  # type: ignore[attr-defined]
    jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()
    try:
        yield
    finally:
        jax.config.update("jax_enable_compilation_cache", enabled)
        compilation_cache.reset_cache()


def _how_to_use(platform: str) -> str:
    extra, plugins = ("tpu", ["libtpu"]) if platform == "tpu" else ("cuda", ["jax_cuda12_plugin", "jax_cuda13_plugin"])
    if any(importlib.util.find_spec(plugin) for plugin in plugins):
        return "JAX's plugin for it is installed: check the driver, JAX_PLATFORMS and CUDA_VISIBLE_DEVICES."
    return f'To use one, run pip install ".[{extra}]" in the lra-bench checkout, or make install EXTRAS={extra}.'


def describe(spec: RunSpec) -> dict[str, Any]:
    platform = spec.compute.platform
    name = processor_name() if platform == "cpu" else jax.devices(platform)[0].device_kind
    return {"platform": platform, "name": name, "count": spec.compute.devices, "cores": cores()}


def mesh(spec: RunSpec) -> jax.sharding.Mesh:
    """The devices that share a batch."""
    platform, processes = spec.compute.platform, jax.process_count()
    each = spec.compute.devices and spec.compute.devices // processes
    chosen = [device for process in range(processes) for device in jax.local_devices(process, platform)[:each]]
    return jax.sharding.Mesh(chosen, ("devices",))


def replicated(tree: Any, everywhere: jax.sharding.NamedSharding) -> Any:
    """Host arrays, copied to every device. `jax.device_put` would first send them to all processes to compare them."""
    return jax.tree.map(lambda x: jax.make_array_from_callback(x.shape, everywhere, lambda _: x), tree)


def to_host(tree: Any) -> Any:
    """Copies: on a CPU a view would be overwritten by the next step, to which the buffers are donated."""
    return jax.tree.map(np.array, jax.device_get(tree))
