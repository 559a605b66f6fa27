"""Labelled data for the MINN: MNIST, Fashion-MNIST, and users' own arrays."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cfperf.io.files import DataFile
from cfperf.problem.validation import require_finite
from cfperf.sim.nn import mnist
from cfperf_kernels.runtime.arrays import Array, to_numpy

FIELDS = ("train_inputs", "train_labels", "test_inputs", "test_labels")


@dataclass(frozen=True, repr=False)
class Dataset:
    """Inputs are ``[sample, feature]``, or images ``[sample, (channel,) row, column]``.

    Inputs may have any scale. Labels are ``[sample]``, and count the classes from 0.

    Attributes:
        train_inputs: samples for training and validation.
        train_labels: their classes, which must include every class.
        test_inputs: samples for the final test, of the same sample shape.
        test_labels: their classes.
    """

    train_inputs: Array
    train_labels: Array
    test_inputs: Array
    test_labels: Array

    def __post_init__(self) -> None:
        for split in ("train", "test"):
            inputs = _validate_inputs(f"{split}_inputs", getattr(self, f"{split}_inputs"))
            labels = _validate_labels(
                f"{split}_labels", getattr(self, f"{split}_labels"), len(inputs)
            )
            object.__setattr__(self, f"{split}_inputs", inputs)
            object.__setattr__(self, f"{split}_labels", labels)
        if self.test_inputs.shape[1:] != self.input_shape:
            raise ValueError(
                f"a sample of test_inputs has shape {self.test_inputs.shape[1:]}, but one of "
                f"train_inputs has {self.input_shape}"
            )
        class_labels = np.unique(self.train_labels)
        if len(class_labels) < 2 or class_labels[-1] != len(class_labels) - 1:
            raise ValueError(
                f"train_labels must use every class from 0 up, and at least two, but has "
                f"{len(class_labels)} from {class_labels[0]} to {class_labels[-1]}"
            )
        if (max_label := self.test_labels.max()) > class_labels[-1]:
            raise ValueError(f"test_labels has the class {max_label}, which train_labels lacks")

    def __repr__(self) -> str:
        return (
            f"Dataset({len(self.train_labels)} training and {len(self.test_labels)} test samples "
            f"of shape {self.input_shape}, {self.classes} classes)"
        )

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.train_inputs.shape[1:]

    @property
    def classes(self) -> int:
        return int(self.train_labels.max()) + 1

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self).encode())
        for name in FIELDS:
            digest.update(getattr(self, name))
        return digest.hexdigest()[:16]

    @classmethod
    def load(cls, name: str = "mnist", path: str | Path | None = None) -> "Dataset":
        """Read a directory of MNIST's four files, or a file with this class's four arrays.

        Without `path`, the data set `name` is downloaded once, and checked.
        """
        path = mnist.download(name) if path is None else Path(path)
        if path.is_dir():
            return cls(*mnist.read_directory(path))
        with DataFile(path) as file:
            return cls(*(file.find(field).read() for field in FIELDS))


def _validate_inputs(name: str, value: Array) -> np.ndarray:
    array = to_numpy(value)
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3, 4) or not array.size:
        raise ValueError(
            f"{name} must be real [sample, feature] or [sample, (channel,) row, column], not "
            f"{array.dtype} of shape {array.shape}"
        )
    if array.dtype != np.uint8:  # pixels stay a quarter of the size
        with np.errstate(over="ignore"):
            array = require_finite(name, array.astype(np.float32))
    return np.array(array[:, None] if array.ndim == 3 else array, order="C")


def _validate_labels(name: str, value: Array, count: int) -> np.ndarray:
    array = to_numpy(value)
    if array.size != count or max(array.shape, default=1) != count:  # MATLAB has no 1-D arrays
        raise ValueError(f"{name} has shape {array.shape}, but there are {count} samples")
    array = array.ravel()
    if array.dtype.kind not in "biuf" or not np.isin(array, np.arange(10**5)).all():
        raise ValueError(f"{name} must hold integers from 0 to 99999")
    return array.astype(np.int64)
