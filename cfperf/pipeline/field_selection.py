"""Choose the arrays that a results file stores, and their names and axes."""

from collections.abc import Mapping, Sequence

import numpy as np

from cfperf.pipeline.adapter import Fields, ProblemChunk
from cfperf.pipeline.comparison import Comparison
from cfperf.pipeline.drop_reader import DropReader
from cfperf_kernels import to_numpy

_SCORE_FIELDS = ("feasible", "load", "reference", "gap")
#: These belong to the chunk and not to its problem, so `get_input` cannot return them.
_UNSTORED_INPUTS = ("answer", "estimate", "weights")


class FieldSelection:
    """The result fields and inputs to store. It holds no data, so it can be sent to a worker.

    The fields of a single method, or of a candidate solution, keep their names. The others get
    their method as a prefix, as in `apg_plain_se`. With `names=None`, it selects every result
    field and the inputs that the adapter derives.
    """

    def __init__(
        self, reader: DropReader, comparison: Comparison, names: Sequence[str] | None
    ) -> None:
        adapter = comparison.adapter
        result_axes = dict(adapter.result_axes)
        if comparison.label is not None:
            result_axes |= dict.fromkeys(_SCORE_FIELDS, ())
        input_axes = {
            name: definition.core_axes
            for name, definition in adapter.inputs.items()
            if name not in _UNSTORED_INPUTS
        }
        self.names = [*result_axes, *adapter.derived_inputs] if names is None else names
        for name in self.names or [""]:
            if name not in result_axes | input_axes:
                valid_names = ", ".join(result_axes | input_axes)
                raise ValueError(f"`fields`: unknown field {name!r}: use {valid_names}")
        self._adapter, self._sizes = adapter, reader.sizes
        self._input_axes = {name: input_axes[name] for name in self.names if name in input_axes}
        self._prefixes = {method: method.replace("-", "_") + "_" for method in comparison.methods}
        if comparison.label is not None or len(comparison.methods) == 1:
            self._prefixes[comparison.row_names[0]] = ""
        prefixed_axes = {
            prefix + name: core_axes
            for prefix in self._prefixes.values()
            for name, core_axes in result_axes.items()
        }
        #: The axis names of every array that can be stored.
        self.axes = {
            name: (*reader.batch_axes, *core_axes)
            for name, core_axes in (prefixed_axes | input_axes).items()
        }

    def select_arrays(self, chunk: ProblemChunk, results: Mapping[str, Fields]) -> Fields:
        """Return the arrays to store for `chunk`, given its results for each method."""
        arrays = {
            self._prefixes[method] + name: array
            for method, fields in results.items()
            for name, array in fields.items()
            if name in self.names
        }
        for name, core_axes in self._input_axes.items():
            if (value := self._adapter.get_input(chunk.problem, name)) is None:
                raise ValueError(f"`fields`: this problem has no {name}")
            array = to_numpy(value)
            # The reader lacks only the length of "symbol", the first core axis of pilot_sequences.
            lengths = [self._sizes.get(axis) or array.shape[-2] for axis in core_axes]
            arrays[name] = np.broadcast_to(array, (*chunk.problem.batch_shape, *lengths))
        return arrays
