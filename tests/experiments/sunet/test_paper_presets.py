import pytest

from cfperf import learn
from support.torch_seed import fixed_torch_seed  # noqa: F401

SIZES = {"aps": 5, "users": 3, "ap_antennas": 2, "user_antennas": 2}


@pytest.mark.parametrize("preset", ["sunet-paper", "sunet-dense"])
def test_preset_takes_sizes_from_data_and_improves_sum_rate(preset):
    small = {"validation_drops": 64, "test_drops": 64, "steps": 40, **SIZES}
    untrained, trained = (learn.train(preset, **small, **c) for c in ({"learning_rate": 0}, {}))
    assert trained.model.settings.ap_antennas == 2
    assert trained.test["sum_rate"] > untrained.test["sum_rate"]
