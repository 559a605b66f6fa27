import json

import pytest
import safetensors.torch
import torch

from cfperf import learn
from support.toy_task import Toy, ToySettings


@pytest.fixture
def saved(tmp_path):
    learn.save(model := Toy(ToySettings(width=7)).eval(), path := tmp_path / "toy.safetensors")
    return model, path


def rewrite(path, **changes):
    with safetensors.safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["cfperf"]) | changes
    tensors = safetensors.torch.load(path.read_bytes())
    safetensors.torch.save_file(tensors, path, {"cfperf": json.dumps(description)})


def test_model_is_rebuilt_from_its_file(saved):
    model, path = saved
    inputs, state = torch.rand(5, 2, 3, 3), torch.get_rng_state()
    loaded = learn.load(path, Toy)
    assert loaded.settings.width == 7
    assert torch.equal(loaded(inputs), model(inputs))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "upgrade cfperf"),
        ({"format": "cfperf-checkpoint"}, "not a weights file"),
        ({"model": "Other"}, "holds the model 'Other', not Toy"),
        ({"settings": {"width": 8}}, "size mismatch"),
        ({"settings": {"width": "wide"}}, "width must be an integer"),
    ],
)
def test_file_that_does_not_fit_raises_error(saved, changes, message):
    rewrite(saved[1], **changes)
    with pytest.raises(ValueError, match=message):
        learn.load(saved[1], Toy)


def test_file_cannot_name_code_to_import(saved):
    rewrite(saved[1], model="support.toy_task:Toy")
    with pytest.raises(ValueError, match="pass that class as model_type"):
        learn.load(saved[1])


def test_pickles_and_missing_files_raise_error(saved, tmp_path):
    torch.save(saved[0].state_dict(), tmp_path / "toy.pt")
    with pytest.raises(ValueError, match="damaged or not"):
        learn.load(tmp_path / "toy.pt")
    with pytest.raises(ValueError, match=r"weights\.safetensors does not exist"):
        learn.load(tmp_path)


def test_weights_that_are_not_finite_raise_error(saved):
    model, path = saved
    model.layers[0].bias.data[0] = torch.inf
    learn.save(model, path)
    with pytest.raises(ValueError, match=r"not finite in 'layers\.0\.bias'"):
        learn.load(path, Toy)
