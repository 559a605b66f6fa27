"""The one training loop, for any model. Needs the `torch` extra."""

from cfperf.learn.config import Config, Training, configure
from cfperf.learn.loop import Diverged, Run, train
from cfperf.learn.settings import Settings
from cfperf.learn.task import Task
from cfperf.learn.weights import Model, load, save

__all__ = [
    "Config",
    "Diverged",
    "Model",
    "Run",
    "Settings",
    "Task",
    "Training",
    "configure",
    "load",
    "save",
    "train",
]
