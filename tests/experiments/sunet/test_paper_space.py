import itertools
from pathlib import Path

import numpy as np
import pytest
import torch

from cfperf import beamforming, search
from cfperf.experiments.sunet.paper_space import FULL, SPACE
from support.torch_seed import fixed_torch_seed  # noqa: F401

EXAMPLES = Path(__file__).parents[3] / "examples"


def encode_genome(*layers):
    """Encode layers (kernels, paddings, strides, width) for 16 APs with 4 antennas and 16 users."""
    text = "".join(
        f"{k[0] - 1:04b}{k[1] - 1:04b}{p[0]:04b}{p[1]:04b}{s[0] - 1:04b}{s[1] - 1:04b}{c - 1:03b}"
        for k, p, s, c in layers
    )
    return tuple(map(int, text))


HIDDEN = ((7, 7), (3, 3), (1, 1), 4)
LAST = ((7, 7), (3, 3), (1, 1), 8)


@pytest.mark.parametrize(
    ("aps", "users", "antennas", "bits"), [(16, 16, 4, 135), (20, 7, 3, 105), (1, 2, 1, 20)]
)
def test_genome_length_matches_eq_12_and_samples_are_valid(aps, users, antennas, bits):
    space = SPACE.override(aps=aps, users=users, ap_antennas=antennas)
    assert space.genes() == [2] * bits
    rng = np.random.default_rng(0)
    for _ in range(30):
        assert space.valid(genome := space.sample(rng))
        assert len(space.config(space.decode(genome)).model.widths) == 4


def test_teacher_and_paper_example_layer_decode():
    teacher = encode_genome(*[HIDDEN] * 4, LAST)
    assert SPACE.valid(teacher)
    model = SPACE.config(SPACE.decode(teacher)).model
    for name in ("widths", "ap_kernels", "user_kernels", "ap_strides", "user_strides"):
        assert model.get_layer_values(name) == SPACE.base.model.get_layer_values(name)
    toy, single = encode_genome(((3, 5), (1, 2), (1, 1), 8)), SPACE.override(layers=1)
    assert single.valid(toy)
    assert [single.decode(toy)[f"{axis}_kernels"] for axis in ("ap", "user")] == [[3], [5]]


def test_layer_is_valid_iff_padding_preserves_size():
    single, valid = SPACE.override(layers=1), 0
    for kernel, padding, stride in itertools.product(range(1, 17), range(16), range(1, 17)):
        layer = ((kernel,) * 2, (padding,) * 2, (stride,) * 2, 8)
        keeps_size = 16 + 2 * padding - kernel == 15 * stride
        assert single.valid(encode_genome(layer)) == keeps_size
        valid += keeps_size
    assert valid == 17


@pytest.mark.parametrize(
    "last", [HIDDEN, ((7, 6), (3, 10), (1, 2), 8)], ids=["not 2M wide", "in neither remark"]
)
def test_invalid_last_layer_is_rejected(last):
    assert not SPACE.valid(encode_genome(*[HIDDEN] * 4, last))


def test_zero_filled_larger_student_equals_teacher():
    channel = beamforming.scenario("sunet", 4)
    teacher = SPACE.base.build(channel)
    expected = teacher(tensors := channel.to("cpu"))
    larger = SPACE.config({"widths": 7, "ap_kernels": 9, "user_kernels": 11})
    for fill, same in ((0, True), (1, False)):
        SPACE.inherit(teacher.state_dict(), student := larger.build(channel), fill)
        assert torch.allclose(student(tensors), expected, atol=1e-4) == same


def test_example_file_has_paper_settings():
    space = search.configure(EXAMPLES / "sunet-paper-search.toml")
    assert (space.base, space.search) == (FULL.base, FULL.search)
