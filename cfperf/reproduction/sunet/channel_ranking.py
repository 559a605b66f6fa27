"""A better teacher for narrow students, which inherit only the first channels of each layer."""

import copy
import itertools
from typing import Any

import torch

from cfperf import beamforming
from cfperf.beamforming.nn import ModulusSUNet


@torch.no_grad()
def sort_channels_by_importance(
    teacher: ModulusSUNet, channel: beamforming.Channel
) -> ModulusSUNet:
    """Return an equivalent network with each layer's channels in descending order of importance.

    Importance is the standard deviation on `channel` times the norm of the outgoing weights.
    """
    network = copy.deepcopy(teacher).eval()
    layers: list[Any] = list(network.layers)
    deviations = []
    hooks = [
        layer.register_forward_hook(lambda _, __, output: deviations.append(output.std((0, 2, 3))))
        for layer in layers
    ]
    network(channel.to(network.device))
    for hook in hooks:
        hook.remove()
    for deviation, (layer, next_layer) in zip(deviations, itertools.pairwise(layers), strict=False):
        next_weights = [
            branch[0].weight
            for branch in (next_layer.convolution, next_layer.shortcut, next_layer.attention)
        ]
        norms = (
            torch.stack([weight.square().sum((0, 2, 3)) for weight in next_weights]).sum(0).sqrt()
        )
        order = (deviation * norms).argsort(descending=True, stable=True)
        for weight in next_weights:
            weight.copy_(weight[:, order])
        for branch in (layer.convolution, layer.shortcut):
            for tensor in branch.state_dict().values():
                if tensor.ndim:
                    tensor.copy_(tensor[order])
    return network
