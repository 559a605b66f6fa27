"""The gradient that the training loop finds in its first step, for each kind of model."""

from dataclasses import dataclass

import numpy as np
import torch

from cfperf import learn
from cfperf.sim.nn import Dataset

_rng = np.random.default_rng(0)
_images, _labels = _rng.random((80, 8, 8), np.float32), _rng.integers(0, 3, 80)
_IMAGE_SETTINGS = {"arrays": Dataset(_images[:60], _labels[:60], _images[60:], _labels[60:])}
_SINGLE_DROP = {"validation_drops": 1, "test_drops": 1}

CASES = {
    "minn": ("minn", _IMAGE_SETTINGS | {"warm_up": 0}),
    "minn with its power held": ("minn", _IMAGE_SETTINGS),
    "minn-paper": ("minn-paper", _IMAGE_SETTINGS | {"warm_up": 0, "gamma": 0.01}),
    "sunet": ("sunet", _SINGLE_DROP),
    "transformer": ("transformer", _SINGLE_DROP),
    "transformer-paper": ("transformer-paper", _SINGLE_DROP | {"precision": "float32"}),
}


@dataclass(frozen=True, kw_only=True)
class _PerturbedConfig(learn.Config):
    """Some layers start at zero, which would hide the gradient of all before them."""

    inner: learn.Config

    def task(self):
        task = self.inner.task()
        build = task.build_model

        def build_perturbed_model():
            model = build()
            for parameter in model.parameters():
                parameter.data += 0.02 * torch.randn_like(parameter)
            return model

        task.build_model, task.validate, task.test = (
            build_perturbed_model,
            lambda _: {"loss": 0},
            lambda _: {},
        )
        return task


def compute_first_step(case, batch_size):
    """The loss, and the gradient of each parameter that has one."""
    preset, changes = CASES[case]
    inner = learn.configure(
        preset, steps=1, batch_size=batch_size, max_gradient_norm=None, **changes
    )
    run = learn.train(_PerturbedConfig(inner=inner, training=inner.training), threads=1)
    gradients = {name: p.grad for name, p in run.model.named_parameters() if p.grad is not None}
    return run.history[0]["training_loss"], gradients


def compute_relative_error(gradients, reference):
    assert gradients.keys() == reference.keys()
    ours, true = (
        torch.cat([g[name].flatten() for name in reference]) for g in (gradients, reference)
    )
    return float((ours - true).norm() / true.norm())
