"""Compare the configuration stored in pretrained weights with its training preset."""

from cfperf import learn
from cfperf.learn.storage import read_tensors


def assert_trained_by_preset(weights_path, preset):
    """As when a run resumes, a setting that is not stored counts as None."""
    stored = read_tensors(weights_path, "weights")[1]["config"]
    for table, settings in learn.configure(preset).plain().items():
        assert dict.fromkeys(settings) | stored[table] == settings
