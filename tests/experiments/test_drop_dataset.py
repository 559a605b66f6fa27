import numpy as np
import pytest
import scipy.io

from cfperf import beamforming, learn
from cfperf.experiments.drop_dataset import DropDataset
from cfperf.experiments.sunet.task import ChannelData
from cfperf.experiments.transformer.data import NetworkData
from support.problems import make_small_channel

TRAINING = learn.Training(batch_size=6)
SMALL = {"aps": 3, "users": (2, 4), "validation_drops": 5, "test_drops": 5}


def serialize_drops(*chunks):
    return [drop.tobytes() for chunk in chunks for drop in chunk.problem.h]


def test_generated_drops_are_unique_and_rank_slices_match_batch():
    dataset = DropDataset(ChannelData(**SMALL, weight_decades=1, strongest=2), TRAINING)
    seen = serialize_drops(*map(dataset.get_batch, range(4)), *dataset.validation, *dataset.test)
    assert len(set(seen)) == len(seen) == 44
    full_batch, rank_slice = dataset.get_batch(3), dataset.get_batch(3, slice(2, 6))
    assert serialize_drops(rank_slice) == serialize_drops(full_batch)[2:]
    np.testing.assert_array_equal(rank_slice.weights, full_batch.weights[2:])
    assert (full_batch.problem.users, dataset.get_batch(2).problem.users) == (4, 2)
    assert (full_batch.problem.serving.sum(-2) == 2).all()


def test_constants_override_scenario():
    dataset = DropDataset(ChannelData(**SMALL, noise_dbm=0, ap_power="1,2,3"), TRAINING)
    assert dataset.get_batch(0).problem.noise == pytest.approx(1e-3)
    assert dataset.get_batch(0).problem.ap_power.tolist() == [1, 2, 3]


def test_subcarriers_of_a_drop_stay_in_one_split():
    channel = make_small_channel(batch=(20, 3))
    dataset = DropDataset(ChannelData(), TRAINING, channel)
    owner = {h.tobytes(): drop for drop in range(20) for h in channel.h[drop]}
    splits = [map(dataset.get_batch, range(100)), dataset.validation, dataset.test]
    owners = [{owner[h] for h in serialize_drops(*chunks)} for chunks in splits]
    assert [len(split) for split in owners] == [16, 2, 2]
    assert len(set.union(*owners)) == 20


def test_training_on_matlab_file_equals_training_in_memory(tmp_path):
    channel = make_small_channel(batch=(30,), noise=np.linspace(0.1, 0.4, 4))
    variables = {"H": np.moveaxis(channel.h, 0, -1), "sigma2": channel.noise}
    scipy.io.savemat(tmp_path / "my drops.mat", variables)
    (tmp_path / "run.toml").write_text(
        'preset = "sunet"\n[data]\nfile = "my drops.mat"\nvariable = "H"\n'
        'axes = "user,user_ant,ap,ap_ant,drop"\nnoise = "sigma2"\nap_power = 1\n'
    )
    stored = learn.train(tmp_path / "run.toml", tmp_path / "run", steps=25, batch_size=8)
    in_memory = learn.train("sunet", problem=channel, steps=25, batch_size=8)
    assert stored.test == pytest.approx(in_memory.test, rel=1e-5)
    untrained = learn.train("sunet", problem=channel, steps=1, learning_rate=0)
    assert in_memory.validation["percent"] > untrained.validation["percent"]
    assert (
        beamforming.solve(channel, "sunet", model=tmp_path / "run", max_iterations=9).iterations[0]
        == 3
    )

    scipy.io.savemat(tmp_path / "my drops.mat", variables | {"sigma2": 2 * channel.noise})
    with pytest.raises(ValueError, match="fingerprint"):
        learn.train(tmp_path / "run.toml", tmp_path / "run", steps=25, batch_size=8)


def test_training_reads_long_table_of_path_losses(tmp_path):
    loss = np.random.default_rng(0).uniform(90, 130, (5, 3, 2))
    loss[1, 2, 0] = np.nan
    rows = [(*index, loss[index]) for index in np.ndindex(loss.shape)]
    np.savetxt(tmp_path / "loss.csv", rows, delimiter=",", header="run,mast,phone,loss")
    constants = {"noise": 1e-13, "ap_power": 1, "pilot_power": 0.1}
    data = NetworkData(
        file=tmp_path / "loss.csv",
        index_columns="run,mast,phone",
        axes="drop,ap,user",
        path_loss_db=True,
        no_path="nan",
        **constants | {"pilot_length": 2, "coherence_length": 200},
    )
    dataset = DropDataset(data, TRAINING)
    chunks = [dataset.get_batch(0), *dataset.validation, *dataset.test]
    gains = np.unique(np.concatenate([chunk.problem.gain for chunk in chunks]), axis=0)
    np.testing.assert_allclose(gains, np.unique(np.nan_to_num(10 ** (-loss / 10)), axis=0))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"aps": (4, 8)}, "each list"),
        ({"noise": "sigma2"}, "give file too"),
        ({"axes": "drop,user"}, "give file too"),
        ({"no_path": 0}, "give file too"),
        ({"scenario": "ngo2017"}, "scenario"),
        ({"problem": make_small_channel(batch=(2,))}, "3 drops or more"),
        ({"problem": make_small_channel(batch=(9,)), "noise": 1}, "not both"),
        ({"problem": "drops.mat"}, "a path goes in file"),
        ({"total_power": 1}, "does not support total_power"),
    ],
)
def test_invalid_data_settings_raise_value_error(settings, message):
    with pytest.raises(ValueError, match=message):
        learn.train("sunet", steps=1, **settings)
