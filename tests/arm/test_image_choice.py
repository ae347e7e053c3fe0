"""Which of a model's images the loader takes on each emulated CPU, and which it refuses."""

import pytest

from arm.emulator import CPUS, ProgramError, as_kunpeng, run_program
from pengdnn.targets import TARGETS
from support.native import sample_program

GENERIC = ["neon", "sve128", "sve256", "sve512"]


def chosen(cpu, targets):
    picks = {
        run_program(cpu, [sample_program(name) for name in order])[0]
        for order in (targets, targets[::-1])
    }
    assert len(picks) == 1, "the choice depends on the images' order"
    return picks.pop()


@pytest.mark.parametrize("target", CPUS)
def test_each_cpu_picks_its_own_image_of_all(target):
    assert chosen(CPUS[target], list(TARGETS)) == target


@pytest.mark.parametrize(
    ("cpu", "expected"),
    [
        ("neon", "neon"),
        ("sve128", "neon"),
        ("sve256", "kunpeng950"),
        ("sve512", "neon"),
        ("kunpeng920", "kunpeng920"),
        ("kunpeng920b", "kunpeng920b"),
        ("kunpeng950", "kunpeng950"),
    ],
)
def test_one_model_serves_a_mixed_fleet(cpu, expected):
    fleet = ["kunpeng920", "kunpeng920b", "kunpeng950", "avx2", "neon"]
    assert chosen(CPUS[cpu], fleet) == expected


@pytest.mark.parametrize("actual", ["neon", "sve128"])
def test_midr_permits_no_instruction(actual):
    """A hypervisor may hide a 950's SVE, or shorten it, and still pass its MIDR through."""
    cpu = as_kunpeng(CPUS[actual], 0xD06)
    assert chosen(cpu, list(TARGETS)) == actual
    with pytest.raises(ProgramError, match="kunpeng950"):
        chosen(cpu, ["kunpeng950"])


@pytest.mark.parametrize(
    ("cpu", "image"),
    [(cpu, image) for cpu in GENERIC for image in [*GENERIC[1:], "avx2", "avx512"] if image != cpu],
)
def test_refuses_an_image_for_another_cpu_and_names_both(cpu, image):
    has = "neon" if cpu == "neon" else f"neon, {cpu}, fullfp16"
    with pytest.raises(ProgramError, match=rf"compiled for {image} .* features are: {has}\."):
        chosen(CPUS[cpu], [image])
