"""The search space `sunet-paper`: the binary genome of the paper's eqs. 12 and 13."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cfperf import beamforming, search
from cfperf.beamforming.nn.modulus import compute_total_padding
from cfperf.experiments.drop_dataset import DropDataset
from cfperf.experiments.sunet.paper_presets import PAPER, PAPER_TRAINING, ModulusConfig


@dataclass(frozen=True, kw_only=True)
class ModulusSpace(search.Space):
    """Each layer has seven numbers: its kernel, padding and stride along the APs and along the
    users, then its width. All but the paddings count from 1, so that three bits reach 8 channels.
    """

    base: ModulusConfig

    @cached_property
    def _example(self) -> beamforming.Channel:
        dataset = DropDataset(self.base.data, self.base.training, self.base.problem)
        return dataset.get_batch(0, slice(1)).problem

    @cached_property
    def _bit_widths(self) -> list[int]:
        """The bit width of each of a layer's seven numbers."""
        grid = [size.bit_length() - 1 for size in (self._example.aps, self._example.users)]
        return [*grid * 3, (2 * self._example.ap_antennas - 1).bit_length()]

    @cached_property
    def _valid_windows(self) -> list[tuple[int, ...]]:
        """The values of a layer's first six numbers that meet the paper's first condition."""
        sizes = (self._example.aps, self._example.users)
        axes = [
            _list_size_preserving_windows(size, bits)
            for size, bits in zip(sizes, self._bit_widths, strict=False)
        ]
        return [
            (ap_kernel, user_kernel, ap_padding, user_padding, ap_stride, user_stride)
            for (ap_kernel, ap_padding, ap_stride), (
                user_kernel,
                user_padding,
                user_stride,
            ) in itertools.product(*axes)
            if (ap_stride == 0) == (user_stride == 0)  # both strides are 1 (Remark 1) or neither
        ]

    def genes(self) -> list[int]:
        return [2] * sum(self._bit_widths) * self.base.model.layers

    def valid(self, genome: search.Genome) -> bool:
        layers = self._decode_layers(genome)
        keeps_grid = all(layer[:6] in self._valid_windows for layer in layers)
        return keeps_grid and layers[-1][6] + 1 == 2 * self._example.ap_antennas

    def sample(self, rng: np.random.Generator) -> search.Genome:
        """Uniform among the valid genomes, which are about 1e-26 of all in the paper's set-up."""
        widths = rng.integers(1 << self._bit_widths[6], size=self.base.model.layers).tolist()
        widths[-1] = 2 * self._example.ap_antennas - 1
        layers = [(*self._valid_windows[rng.integers(len(self._valid_windows))], w) for w in widths]
        return tuple(
            value >> shift & 1
            for layer in layers
            for value, bits in zip(layer, self._bit_widths, strict=True)
            for shift in reversed(range(bits))
        )

    def decode(self, genome: search.Genome) -> search.Architecture:
        """The paddings are left out, since the network derives them from each input's size."""
        values = (np.transpose(self._decode_layers(genome)) + 1).tolist()
        names = {"ap_kernels": 0, "user_kernels": 1, "ap_strides": 4, "user_strides": 5}
        return {"widths": values[6][:-1]} | {name: values[row] for name, row in names.items()}

    def _decode_layers(self, genome: search.Genome) -> list[tuple[int, ...]]:
        digits = iter(genome)
        return [
            tuple(
                sum(next(digits) << s for s in reversed(range(bits))) for bits in self._bit_widths
            )
            for _ in range(self.base.model.layers)
        ]


def _list_size_preserving_windows(size: int, bits: int) -> list[tuple[int, int, int]]:
    """Each (kernel - 1, padding, stride - 1) of `bits` bits each that preserves `size`."""
    windows = []
    for kernel, stride in itertools.product(range(1 << bits), repeat=2):
        padding, odd = divmod(compute_total_padding(size, kernel + 1, stride + 1), 2)
        if not odd and padding < 1 << bits:
            windows.append((kernel, padding, stride))
    return windows


# The paper's populations and rates, with a tenth of its generations and far shorter trainings.
SPACE = ModulusSpace(
    base=PAPER.override(validation_drops=320),
    search=replace(search.PAPER, generations=10, candidate_steps=80),
    metric="sum_rate",
)
FULL = replace(SPACE, base=replace(PAPER, training=PAPER_TRAINING), search=search.PAPER)
