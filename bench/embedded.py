"""Repeats a Python call's job through the C++ headers, built as docs/guide/embedding.md advises."""

import ctypes
import functools
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np

from cfperf_kernels import _cpu
from cfperf_kernels.runtime.operation import Operation

ROOT = Path(__file__).parents[1]
SMALL_JOB, REPEATS = 10_000, 32  # bytes of output; so many calls hide the cost of ctypes


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int),
        ("batch_stride", ctypes.c_int64 * 6),
        ("stride", ctypes.c_int64 * 4),
    )


@functools.cache
def load_library():
    source, built = Path(__file__).with_suffix(".cpp"), ROOT / "build" / "embedded.so"
    headers = ROOT / "csrc" / "include"
    newest = max(path.stat().st_mtime for path in (source, *headers.rglob("*.hpp")))
    if not built.exists() or built.stat().st_mtime < newest:
        flags = "-std=c++17 -O2 -march=native -fno-math-errno -ffp-contract=fast -pthread"
        command = ["c++", *flags.split(), "-fPIC", "-shared", "-I", headers, source, "-o", built]
        subprocess.run(command, check=True)
    return ctypes.CDLL(built)


def prepare_cpp_call(call):
    """(call, repeats) for the last native job of `call`. It is valid until the next is made."""
    last_run, run = [], Operation.run

    def record_run(operation, arguments, threads):
        last_run[:] = operation, arguments, run(operation, arguments, threads)
        return last_run[-1]

    with mock.patch.object(Operation, "run", record_run):
        call()
    operation, arguments, expected = last_run
    outputs = [np.empty_like(array) for array in expected]
    arrays = {field.name: (arguments.get(field.name), field) for field in operation.inputs}
    arrays |= {f.name: (array, f) for array, f in zip(outputs, operation.outputs, strict=True)}
    lengths = {axis: arguments[axis] for axis in operation.free_axes}
    for array, field in arrays.values():
        if field.defines_shape and field.axes:
            lengths |= zip(field.axes, array.shape[-len(field.axes) :], strict=True)
    count = outputs[0].size // np.prod([lengths[axis] for axis in operation.outputs[0].axes])
    views = {"status": np.empty(count, np.int32)}
    for name, (array, field) in arrays.items():
        if array is not None:
            core = [lengths[axis] for axis in field.axes]
            array = np.reshape(array, (count, *core)) if field.defines_shape else array
            views[name] = np.broadcast_to(array, (count, *core))

    @ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_char_p, ctypes.c_double)
    def get_number(name, default):
        return (arguments | lengths | {"batch": count}).get(name.decode(), default)

    @ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(Array))
    def array(name, out):
        if (view := views.get(name.decode())) is not None:
            type_index = _cpu.TYPE_NAMES.index(view.dtype.name)
            out[0] = Array(view.ctypes.data, type_index, view.strides[:1], view.strides[1:])

    load_library().prepare(operation.name.encode(), get_number, array)
    load_library().run_prepared(1)
    # The objective if there is one, since powers and precoders are not unique.
    check = 2 if len(outputs) > 2 else 0
    np.testing.assert_allclose(abs(outputs[check]).mean(), abs(expected[check]).mean(), rtol=0.05)
    repeats = REPEATS if outputs[0].nbytes < SMALL_JOB else 1
    return lambda views=views: load_library().run_prepared(repeats), repeats
