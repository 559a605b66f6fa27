"""The output directory of a run, which belongs to one configuration and one process at a time."""

import csv
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cfperf.executor.lock import lock_directory
from cfperf.io.atomic import TEMPORARY_PREFIX
from cfperf.io.variable import translate_read_errors
from cfperf.learn.state import State
from cfperf.learn.storage import read_json, write_bytes, write_json
from cfperf.learn.weights import WEIGHTS_FILE, write_weights

CONFIG_FILE, CHECKPOINT_FILE = "config.json", "checkpoint.safetensors"
METRICS_FILE, RESULT_FILE = "metrics.csv", "result.json"

Tables = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class RunDirectory:
    """Writes the checkpoint, best weights, metrics and result of a run under `path`."""

    path: Path
    config: Tables

    def restore_checkpoint(self, state: State) -> None:
        if (self.path / CHECKPOINT_FILE).exists():
            state.read(self.path / CHECKPOINT_FILE)
            self._write_weights_and_metrics(state)  # may be older than the checkpoint

    def write_checkpoint(self, state: State) -> None:
        state.write(self.path / CHECKPOINT_FILE)
        self._write_weights_and_metrics(state)

    def write_result(self, result: Mapping[str, Any]) -> None:
        write_json(self.path / RESULT_FILE, "result", result)

    def _write_weights_and_metrics(self, state: State) -> None:
        provenance = {"config": self.config, "step": state.best_row["step"]}
        write_weights(self.path / WEIGHTS_FILE, state.model, state.best, provenance)
        text = io.StringIO()
        columns = dict.fromkeys(name for row in state.history for name in row)
        writer = csv.DictWriter(text, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(state.history)
        write_bytes(self.path / METRICS_FILE, text.getvalue().encode())


@contextmanager
def lock_run_directory(path: Path, config: Tables) -> Iterator[RunDirectory]:
    """Lock `path`, which must be new, empty, or hold a run with the same `config`."""
    with lock_directory(path):
        temporary_paths = list(path.glob(f"{TEMPORARY_PREFIX}*"))  # from a killed process
        if (path / CONFIG_FILE).exists():
            _require_same_config(path / CONFIG_FILE, config)
        elif any(not entry.name.startswith(".") for entry in path.iterdir()):
            raise ValueError(f"{path} holds other files and no run: name a new or empty directory")
        else:
            write_json(path / CONFIG_FILE, "run", config)
        for temporary_path in temporary_paths:
            temporary_path.unlink()
        yield RunDirectory(path, config)


def _require_same_config(path: Path, config: Tables) -> None:
    with translate_read_errors(path):
        stored = _flatten_tables(read_json(path, "run"))
    # A setting that is newer than the stored run matches it while it is unset, zero or false.
    current = {
        key: value for key, value in _flatten_tables(config).items() if value or key in stored
    }
    if differences := [
        f"{key} was {stored.get(key)} and is now {current.get(key)}"
        for key in stored | current
        if stored.get(key) != current.get(key)
    ]:
        raise ValueError(
            f"{path.parent} holds a run with a different configuration "
            f"({'; '.join(differences[:3])}): restore it, or name another directory"
        )


def _flatten_tables(config: Tables) -> dict[str, Any]:
    return {f"{name}.{key}": value for name, t in config.items() for key, value in t.items()}
