"""Exceptions that derive from torch's."""

import numpy as np
import torch


class TensorLinAlgError(np.linalg.LinAlgError, torch.linalg.LinAlgError):  # type: ignore[misc, name-defined]
    """A failed solve on tensors. Either library's ``except`` clause catches it, in every mode."""
