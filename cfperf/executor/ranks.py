"""Whether `torchrun` started this process, found without importing torch."""

import os

#: torchrun sets this, and an executor's jobs must not inherit it: each works alone.
TORCHRUN_VARIABLE = "TORCHELASTIC_RUN_ID"


def get_torchrun_world_size() -> int:
    """The number of processes that torchrun started together with this one, or 1."""
    return int(os.environ["WORLD_SIZE"]) if TORCHRUN_VARIABLE in os.environ else 1
