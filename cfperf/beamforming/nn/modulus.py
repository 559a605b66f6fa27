"""The SUNet as published by Chen et al.: convolutions on the moduli of the channel."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from cfperf import learn
from cfperf.beamforming.channel import Channel
from cfperf.beamforming.nn.base import Beamformer
from cfperf.beamforming.nn.direct import normalize_moduli, project_each_ap, require_sizes
from cfperf.io.limits import require_memory

_PER_LAYER = ("ap_kernels", "user_kernels", "ap_strides", "user_strides")
# With 15 columns of taps, torch's gradient on a CPU took 20 times as long on a 32 × 32 grid.
_MAX_FAST_KERNEL_WIDTH = 13


@dataclass(frozen=True, kw_only=True)
class ModulusArchitecture(learn.Settings):
    """Each list holds one value for all layers, or one for each. The defaults are the paper's
    teacher. `widths` leaves out the last layer, whose width is twice the antennas of an AP.
    """

    layers: int = 5
    widths: tuple[int, ...] = (4,)
    ap_kernels: tuple[int, ...] = (7,)
    user_kernels: tuple[int, ...] = (7,)
    ap_strides: tuple[int, ...] = (1,)
    user_strides: tuple[int, ...] = (1,)

    def check(self) -> None:
        self.require_range(1, 64, "layers")
        self.require_range(1, 1024, "widths", *_PER_LAYER)
        counts = {"widths": self.layers - 1} | dict.fromkeys(_PER_LAYER, self.layers)
        for name, count in counts.items():
            if (actual_count := len(getattr(self, name))) not in (1, count):
                raise ValueError(
                    f"{name} needs one value or {count} for {self.layers} layers, "
                    f"not {actual_count}"
                )
        for axis in ("ap", "user"):
            windows = zip(
                self.get_layer_values(f"{axis}_kernels"),
                self.get_layer_values(f"{axis}_strides"),
                strict=True,
            )
            for kernel, stride in windows:
                if kernel % 2 == 0 and stride % 2 == 1:
                    raise ValueError(
                        f"no padding keeps the grid's size under a kernel of {kernel} with a "
                        f"stride of {stride}: make the value in {axis}_kernels odd"
                    )

    def get_layer_values(self, name: str) -> tuple[int, ...]:
        """A list's value for every layer that it covers."""
        values, count = getattr(self, name), self.layers - (name == "widths")
        return values * count if len(values) == 1 else values


@dataclass(frozen=True, kw_only=True)
class ModulusSettings(ModulusArchitecture):
    """The layers of a `ModulusSUNet`, and the antenna counts that it accepts.

    Attributes:
        layers: number of layers. Each tuple holds one value for all layers, or one per layer.
        widths: output channels of all layers but the last.
        ap_kernels: kernel sizes along the AP axis.
        user_kernels: kernel sizes along the user axis.
        ap_strides: strides along the AP axis.
        user_strides: strides along the user axis.
        ap_antennas: antennas per access point (AP).
        user_antennas: antennas per user.

    Example:
        >>> ModulusSettings(ap_kernels=(3,)).ap_kernels
        (3,)
    """

    ap_antennas: int = 4
    user_antennas: int = 2

    def check(self) -> None:
        super().check()
        self.require_range(1, 1024, "ap_antennas", "user_antennas")
        shapes = zip(self.channels(), *map(self.get_layer_values, _PER_LAYER[:2]), strict=True)
        count = sum(math.prod((*channels, *kernel)) for channels, *kernel in shapes)
        require_memory(16 * count, "a ModulusSUNet with these kernels and widths")

    def channels(self) -> list[tuple[int, int]]:
        """Into and out of each layer."""
        inner = self.get_layer_values("widths")
        first, last = self.ap_antennas * self.user_antennas, 2 * self.ap_antennas
        return list(zip((first, *inner), (*inner, last), strict=True))


def compute_total_padding(size: int, kernel: int, stride: int) -> int:
    """The zeros at both ends together that keep an axis at its size: the paper's Remarks 1, 2."""
    return (size - 1) * (stride - 1) + kernel - 1


class SameSizeConvolution(nn.Conv2d):
    """A convolution whose padding keeps the grid's size, at any stride.

    With a stride s, all but about 1/s of the windows on an axis lie wholly in the padding. Their
    outputs are zero, and are not computed. An odd zero of the padding goes at the far end.
    """

    def forward(self, input: Tensor) -> Tensor:
        paddings, extra_padding, output_padding = list[int](), list[int](), list[int]()
        for size, kernel, stride in zip(
            input.shape[2:], self.kernel_size, self.stride, strict=True
        ):
            half, extra = divmod(compute_total_padding(size, kernel, stride), 2)
            empty_window_count = max(half - kernel + 1, 0) // stride
            paddings.append(half - empty_window_count * stride)
            extra_padding = [0, extra, *extra_padding]
            output_padding = [empty_window_count, empty_window_count, *output_padding]
        padded = functional.pad(input, extra_padding) if any(extra_padding) else input
        output = self._convolve_padded(padded, *paddings)
        return functional.pad(output, output_padding) if any(output_padding) else output

    def _convolve_padded(self, grid: Tensor, row_padding: int, column_padding: int) -> Tensor:
        """In training, columns of taps beyond `_MAX_FAST_KERNEL_WIDTH` are added in pairs."""
        width = self.kernel_size[1]
        pairs = max(width - _MAX_FAST_KERNEL_WIDTH + 1, 0) // 2 if self.training else 0
        convolve = functools.partial(functional.conv2d, grid, stride=self.stride)
        output = convolve(
            self.weight[..., pairs : width - pairs], padding=(row_padding, column_padding - pairs)
        )
        for first in range(pairs):
            dilation = width - 1 - 2 * first
            taps = self.weight[..., first : width - first : dilation]
            output = output + convolve(
                taps, padding=(row_padding, column_padding - first), dilation=(1, dilation)
            )
        return output


class _Layer(nn.Module):
    """The paper's eqs. 9 to 11. The last layer has no ReLU, since a precoder has both signs."""

    def __init__(
        self,
        channels: tuple[int, int],
        kernel: tuple[int, int],
        stride: tuple[int, int],
        last: bool,
    ) -> None:
        super().__init__()
        inputs, outputs = channels
        self.convolution = _add_batch_norm(
            SameSizeConvolution(inputs, outputs, kernel, stride, bias=False)
        )
        self.shortcut = _add_batch_norm(nn.Conv2d(inputs, outputs, 1, bias=False))
        self.attention = _add_batch_norm(nn.Conv2d(inputs, 1, 1, bias=False))
        self.activation = nn.Identity() if last else nn.ReLU()

    def forward(self, grid: Tensor) -> Tensor:
        residual = self.activation(self.convolution(grid) + self.shortcut(grid))
        return residual * self.attention(grid).sigmoid()


def _add_batch_norm(convolution: nn.Conv2d) -> nn.Sequential:
    nn.init.xavier_uniform_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels))


class ModulusSUNet(Beamformer):
    """For any numbers of APs and users, with the antennas of its settings and limits per AP.

    It never sees a phase, and so reaches under a fifth of the converged rate. It is here to
    reproduce the paper: see docs/reproduction/sunet.md.

    Args:
        settings: the layers and the antenna counts.

    Example:
        >>> from cfperf import beamforming
        >>> network = ModulusSUNet(ModulusSettings(ap_kernels=(3,), user_strides=(1, 3, 1, 1, 1)))
        >>> network(beamforming.scenario("sunet", 2, aps=5, users=9).to("cpu")).shape
        torch.Size([2, 5, 4, 9])
    """

    settings_type = ModulusSettings

    def __init__(self, settings: ModulusSettings) -> None:
        super().__init__(settings)
        shapes = zip(settings.channels(), *map(settings.get_layer_values, _PER_LAYER), strict=True)
        self.layers = nn.Sequential(
            *(
                _Layer(
                    channels, (rows, columns), (row_stride, column_stride), index == settings.layers
                )
                for index, (channels, rows, columns, row_stride, column_stride) in enumerate(
                    shapes, 1
                )
            )
        )

    def design(self, channel: Channel, weights: Tensor | None) -> Tensor:
        require_sizes(self, channel, "ap_antennas", "user_antennas")
        moduli = normalize_moduli(channel, channel.h.abs(), next(self.parameters()).dtype)
        # [drop, antenna pair, ap, user], with the pairs adjacent in memory: twice as fast.
        grid = torch.einsum("dunam->daumn", moduli).flatten(3).permute(0, 3, 1, 2)
        return project_each_ap(channel, self.layers(grid).transpose(1, 2))
