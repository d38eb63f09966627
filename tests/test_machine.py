import pytest

from lra_bench.machine import name_in_cpuinfo

X86 = "processor\t: 0\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: {}\nstepping\t: 1\n"


@pytest.mark.parametrize(
    ("cpuinfo", "name"),
    [
        (X86.format("AMD EPYC"), "AMD EPYC family 25 model 1"),
        (X86.format("AMD EPYC 7763 64-Core Processor") * 2, "AMD EPYC 7763 64-Core Processor"),
        ("processor\t: 0\nCPU part\t: 0xd0c\n", ""),
    ],
)
def test_a_processor_known_only_by_its_brand_gets_its_generation(cpuinfo, name):
    assert name_in_cpuinfo(cpuinfo) == name
