import torch

from cfperf import beamforming
from cfperf.experiments.sunet.paper_space import SPACE
from cfperf.reproduction.sunet.channel_ranking import sort_channels_by_importance
from support.torch_seed import fixed_torch_seed  # noqa: F401


def test_sorting_preserves_output_and_moves_inactive_channels_last():
    channel = beamforming.scenario("sunet", 4, aps=5, users=6)
    teacher = SPACE.base.build(channel)
    for layer in teacher.layers[:-1]:
        layer.shortcut[1].bias.data[:2] = -1e6
    teacher(tensors := channel.to("cpu"))  # so that the running statistics differ by channel
    expected, narrow = teacher.eval()(tensors), SPACE.config({"widths": 2}).build(channel).eval()
    sorted_teacher = sort_channels_by_importance(teacher, channel)
    torch.testing.assert_close(sorted_teacher(tensors), expected)
    for source, same in ((sorted_teacher, True), (teacher, False)):
        SPACE.inherit(source.state_dict(), narrow, 0)
        assert torch.allclose(narrow(tensors), expected, atol=1e-5) == same
