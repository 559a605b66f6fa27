"""The two networks, against plain restatements of what they compute."""

import numpy as np
import pytest
import scipy.special
import torch

from cfperf import learn, power
from cfperf.learn.repair import WITHOUT_REPAIR
from cfperf.power.nn import (
    FixedLayoutSettings,
    FixedLayoutTransformer,
    Transformer,
    TransformerSettings,
)
from cfperf_kernels.forms import max_min
from cfperf_kernels.forms.common import shares
from support.forms import build_reference_links
from support.problems import make_small_network
from support.validity import assert_valid_allocation


@pytest.fixture
def published():
    torch.manual_seed(0)
    model = FixedLayoutTransformer(FixedLayoutSettings(ap_count=7, width=20, start="random"))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
        model.output_norm.bias -= 4  # so that the ReLU and the projection both act
    return model.double().eval()


def thesis_mu(model, gain, pilots, antennas):
    """One drop, in loops."""
    weights = {name: value.numpy() for name, value in model.state_dict().items()}

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def apply_layer_norm(name, x):
        standard = (x - x.mean()) / np.sqrt(x.var() + 1e-5)
        return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = apply_layer_norm(
        "embedding_norm", linear("embedding", apply_layer_norm("input_norm", np.log(gain.T)))
    )
    for layer in ("layers.0", "layers.1", "layers.2"):
        parts = (np.split(part, 5, 1) for part in np.split(linear(f"{layer}.split", x), 3, 1))
        heads = [
            scipy.special.softmax(q @ k.T / 2 * np.equal.outer(pilots, pilots), 1) @ v
            for q, k, v in zip(*parts, strict=True)
        ]
        x = apply_layer_norm(
            f"{layer}.attention_norm", x + linear(f"{layer}.merge", np.hstack(heads))
        )
        hidden = np.maximum(linear(f"{layer}.widen", x), 0)
        x = apply_layer_norm(f"{layer}.feed_forward_norm", x + linear(f"{layer}.narrow", hidden))
    mu = np.exp(-np.maximum(apply_layer_norm("output_norm", linear("output", x)) + 6, 0)).T
    return mu / np.maximum(np.sqrt(antennas) * np.linalg.norm(mu, axis=1, keepdims=True), 1)


def test_fixed_layout_model_is_the_thesiss_network(published):
    net = make_small_network(batch=(3,))
    actual = power.solve(net, "transformer", model=published, **WITHOUT_REPAIR)
    expected = [thesis_mu(published, *drop, 2) for drop in zip(net.gain, net.pilots, strict=True)]
    np.testing.assert_allclose(power.to_mu(net, actual.power), expected, rtol=1e-9)
    assert (
        power.load(net, actual.power).min() < 0.9 < 1 - 1e-9 < power.load(net, actual.power).max()
    )


def test_fixed_layout_model_has_the_thesiss_size():
    model = FixedLayoutTransformer(FixedLayoutSettings(ap_count=100))
    layer, ends = 6 * 251 * 250 + 4 * 250, 101 * 250 + 251 * 100 + 2 * (100 + 250 + 100)
    assert sum(parameter.numel() for parameter in model.parameters()) == 3 * layer + ends


def test_padded_users_get_nothing_and_change_nothing(published):
    net, present = make_small_network(batch=(3,)), np.arange(5) < np.array([[3], [5], [0]])
    padded = net.replace(gain=net.gain * present[:, None])
    actual = power.solve(padded, "transformer", model=published, **WITHOUT_REPAIR).power
    for drop, count in enumerate([3, 5]):
        fewer = net.replace(gain=net.gain[drop, :, :count], pilots=net.pilots[drop, :count])
        alone = power.solve(fewer, "transformer", model=published, **WITHOUT_REPAIR).power
        np.testing.assert_allclose(actual[drop, :, :count], alone, rtol=1e-9)
    assert not (actual * ~present[:, None]).any()


@pytest.mark.parametrize("feature", ["budgets", "sequences", "per-user", "zeros"])
def test_fixed_layout_model_is_feasible(published, feature):
    net = make_small_network(feature, batch=(3,))
    assert_valid_allocation(
        net, power.solve(net, "transformer", model=published.float(), **WITHOUT_REPAIR)
    )


@pytest.mark.parametrize(
    ("net", "weights", "message"),
    [
        (make_small_network(aps=8), None, "layout of 7 APs"),
        (make_small_network("mask"), None, "does not support serving"),
        (make_small_network(), np.ones(5), "does not support weights"),
    ],
)
def test_fixed_layout_model_rejects_what_it_cannot_see(published, net, weights, message):
    with pytest.raises(ValueError, match=message):
        power.solve(net, "transformer", model=published, weights=weights)


def test_untrained_the_default_model_takes_the_unaccelerated_steps():
    net = make_small_network("everything", batch=(3,)).replace(ap_power=np.linspace(0.5, 2, 7))
    form = max_min.model(build_reference_links(net))
    first = shares(1 / ((form.own * form.h * form.gain) ** 2).sum(-1))
    dual = max_min.start(form)._replace(lam=first, weight=first)
    for _ in range(4):
        dual, x, _, _ = max_min.step(form, dual)
    amplitude = Transformer(TransformerSettings(iterations=4)).double()(net).detach()
    np.testing.assert_allclose(amplitude, x.mT * np.sqrt(net.ap_power)[..., None], atol=1e-9)


def test_best_iterate_is_returned():
    torch.manual_seed(0)
    net, model = make_small_network(batch=(20,)), Transformer(TransformerSettings(iterations=3))
    first_two = power.solve(
        net, "transformer", model=Transformer(TransformerSettings(iterations=2)), **WITHOUT_REPAIR
    )
    with torch.no_grad():
        model.steering.paces[-1] = 10 * torch.randn(10)
    actual = power.solve(net, "transformer", model=model, **WITHOUT_REPAIR)
    assert (actual.objective >= first_two.objective * (1 - 2e-5)).all()


@pytest.mark.parametrize(
    "settings",
    [
        TransformerSettings(layers=0, iterations=2),
        TransformerSettings(layers=2, heads=5, head_size=9, skipped_fits=(1, 3)),
    ],
)
def test_any_architecture_is_feasible_and_survives_its_file(settings, tmp_path):
    torch.manual_seed(0)
    net, model = make_small_network("everything", batch=(3,)), Transformer(settings)
    torch.nn.init.normal_(model.steering.gates.weight)
    learn.save(model, tmp_path / "weights.safetensors")
    actual = power.solve(net, "transformer", model=tmp_path)
    assert_valid_allocation(net, actual)
    np.testing.assert_array_equal(actual.power, power.solve(net, "transformer", model=model).power)


def test_invalid_settings_and_shapes_are_named():
    with pytest.raises(ValueError, match="multiple of heads"):
        FixedLayoutSettings(width=251)
    with pytest.raises(ValueError, match="needs ap_count"):
        FixedLayoutTransformer(FixedLayoutSettings())
    with pytest.raises(ValueError, match=r"\[drop, ap, user\]"):
        Transformer(TransformerSettings())(make_small_network())
