"""What this machine has, found without starting JAX."""

import os
import platform
import re
import shutil
from pathlib import Path

import psutil


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count(logical=False) or 1


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    return name_in_cpuinfo(info.read_text() if info.exists() else "") or platform.processor() or platform.machine()


def name_in_cpuinfo(cpuinfo: str) -> str:
    """A virtual machine may give the brand alone, which generations share that differ twofold in speed."""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", cpuinfo, re.MULTILINE))
    name = fields.get("model name", "").strip()
    if "cpu family" in fields and not re.search(r"\d{3}", name):
        return f"{name} family {fields['cpu family']} model {fields['model']}"
    return name


def installed_accelerator() -> str | None:
    if shutil.which("nvidia-smi") and any(Path("/dev").glob("nvidia[0-9]*")):
        return "gpu"
    return "tpu" if any(Path("/dev").glob("accel[0-9]*")) or "TPU_ACCELERATOR_TYPE" in os.environ else None
