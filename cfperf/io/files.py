"""Open a data file of any supported format and find variables in it."""

import dataclasses
import difflib
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cfperf.io import containers
from cfperf.io.axes import CORE_AXES, parse_axes
from cfperf.io.complex_parts import combine_components
from cfperf.io.mat import list_mat_variables
from cfperf.io.named_axes import name_axes
from cfperf.io.npy import list_npy_variables, list_npz_variables
from cfperf.io.results import FORMAT, FORMAT_VERSION
from cfperf.io.table_files import SPREADSHEET_SUFFIXES, TEXT_SUFFIXES, list_table_variables
from cfperf.io.table_layout import Columns, TableLayout
from cfperf.io.units import Unit, to_linear
from cfperf.io.variable import FileError, Variable, translate_read_errors


def _list_hdf5_variables(path: Path, resources: ExitStack) -> list[Variable]:
    from cfperf.io.hdf5 import list_hdf5_variables

    return list_hdf5_variables(path, resources)


_ARRAY_READERS: dict[str, Callable[[Path, ExitStack], list[Variable]]] = {
    ".mat": list_mat_variables,
    ".npy": list_npy_variables,
    ".npz": list_npz_variables,
    ".h5": _list_hdf5_variables,
    ".hdf5": _list_hdf5_variables,
}
SUFFIXES = (*_ARRAY_READERS, *TEXT_SUFFIXES, *SPREADSHEET_SUFFIXES)


class DataFile(ExitStack):
    """The variables of a file, loaded on demand. Close it, or use it in a `with` block.

    `settings` holds the settings of a file of cfperf's results, and is None for any other file.

    Args:
        path: The file. Its suffix selects the format.
        table_layout: The roles of a table's columns. By default they follow from its headings.

    Raises:
        FileError: The file is missing, damaged or of an unsupported format.
    """

    def __init__(self, path: str | PathLike[str], table_layout: TableLayout | None = None) -> None:
        super().__init__()
        self.path = Path(path)
        _check_readable(self.path)
        layout = table_layout or TableLayout()
        with ExitStack() as resources, translate_read_errors(self.path):
            if (read := _ARRAY_READERS.get(self.path.suffix.lower())) is None:
                listed = list_table_variables(self.path, layout)
            elif layout.index_columns or layout.value_columns or layout.header is not None:
                raise FileError(
                    f"{self.path} is not a table, so `index_columns`, `value_columns` and "
                    "`header` do not apply"
                )
            else:
                listed = read(self.path, resources)
            self._variables = {variable.name: variable for variable in listed}
            self.settings = self._read_settings()
            for name, field in (self.settings or {"fields": {}})["fields"].items():
                if variable := self._variables.get(name):
                    self._variables[name] = dataclasses.replace(variable, axes=tuple(field["axes"]))
            self.enter_context(resources.pop_all())

    def variables(self) -> list[Variable]:
        """List every variable, with MATLAB's structs and cells expanded as `find` names them."""
        return self._list_variables(expand_arrays=True)

    def find(self, name: str | None = None) -> Variable:
        """Return a numeric variable.

        Args:
            name: A variable, a worksheet or a table's column; a MATLAB expression such as
                ``beta{2}`` or ``setup(2).beta``; or real and imaginary parts as ``re,im``.
                None selects the file's only numeric array.

        Raises:
            FileError: There is no such variable, or it holds no numeric array.
        """
        variable = self._find_only_array() if name is None else self._find_named(name)
        variable.require_numbers()
        return variable

    def _list_variables(self, expand_arrays: bool) -> list[Variable]:
        with translate_read_errors(self.path):
            return [
                member
                for variable in self._variables.values()
                for member in containers.list_members(variable, expand_arrays)
            ]

    def _find_named(self, name: str) -> Variable:
        name = name.lstrip("/")
        if name in self._variables and self._variables[name].load:
            return self._variables[name]
        with translate_read_errors(self.path):
            if variable := containers.evaluate_expression(self._variables, name):
                return variable
        for table in self._variables.values():
            if table.find_columns and (variable := table.find_columns(name)):
                return variable
        if len(parts := containers.split_expressions(name)) == 2:
            return combine_components(*map(self.find, parts))
        names = [variable.name for variable in self.variables()]
        # Case is never ignored: `k` and `K` are different things in most workspaces.
        by_lower_case = {known.lower(): known for known in names}
        close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
        hint = f" (did you mean {by_lower_case[close[0]]!r}?)" if close else ""
        if table_errors := [table.error for table in self._variables.values() if table.error]:
            hint += f" ({table_errors[0]})"
        raise FileError(
            f"{self.path} has no variable {name!r}{hint}; it holds: {', '.join(names) or 'none'}"
        )

    def _find_only_array(self) -> Variable:
        # Cell and struct arrays count only in a file that has no other array.
        for expand_arrays in (False, True):
            listed = self._list_variables(expand_arrays)
            # A table that is ambiguous counts, so that another sheet is not read in its place.
            numeric = [variable for variable in listed if variable.load or variable.kind == "table"]
            if arrays := [variable for variable in numeric if variable.size != 1 or variable.error]:
                break
        arrays = arrays or numeric or list(self._variables.values())
        if len(arrays) != 1:
            names = ", ".join(variable.name for variable in arrays) or "none"
            raise FileError(f"name the variable to read from {self.path}; it holds: {names}")
        return arrays[0]

    def _read_settings(self) -> dict[str, Any] | None:
        variable = self._variables.get("settings")
        text = variable.load_text() if variable and variable.load_text else ""
        if not text.startswith(f'{{"format": "{FORMAT}"'):
            return None
        settings = json.loads(text)
        if settings["format_version"] > FORMAT_VERSION:
            raise FileError(
                f"{self.path} has format version {settings['format_version']}, and this cfperf "
                f"reads up to version {FORMAT_VERSION}: upgrade cfperf"
            )
        return settings


def read_array(
    path: str | PathLike[str],
    name: str | None = None,
    *,
    axes: str | Sequence[str] | None = None,
    unit: Unit = "linear",
    no_path: float | None = None,
    index_columns: Columns = None,
    value_columns: Columns = None,
    header: bool | None = None,
) -> NDArray[Any]:
    """Read one variable into memory.

    Args:
        path: The file. Its suffix selects the format.
        name: The variable, as `DataFile.find` takes it. None selects the only numeric array.
        axes: The names of the variable's axes. The result then has exactly these axes, in this
            order: a stacked axis such as ``ap*ap_ant=4`` is split, the trailing axes that MATLAB
            omits are restored, and a long table's index columns are matched by their headings.
        unit: The unit of the stored values: "linear", "dB", "dBm", or "loss_dB" for positive path
            losses in dB. The result is linear, and in watts for "dBm".
        no_path: The stored value that marks a link with no path. It may be NaN or infinite.
            Such entries become zero.
        index_columns: A table's columns that label its rows, by heading or position from 1.
        value_columns: A table's columns that hold the values. ``u1..u40`` is a range.
        header: Whether a table's first row is a header. None detects it.

    Returns:
        The array, with integers converted to float64. Without `axes`, it has the shape that the
        program that saved it shows.

    Raises:
        FileError: The file or the variable cannot be read, or a table is ambiguous.
        ValueError: `axes` or `unit` does not fit the variable.
        MemoryError: The array needs more than half the memory.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "loss.csv")
        ...     _ = path.write_text("user,ap,loss\\n1,1,10\\n2,1,999\\n")
        ...     read_array(path, axes="ap,user", unit="loss_dB", no_path=999).tolist()
        [[0.1, 0.0]]
    """
    layout = TableLayout.parse(index_columns, value_columns, header).with_marker(no_path)
    with DataFile(path, layout) as file:
        variable = file.find(name)
        if axes is None:
            return to_linear(variable.read(), unit, no_path)
        variable, names = name_axes(variable, axes, CORE_AXES)
        order = [names.index(axis) for axis in parse_axes(axes, CORE_AXES)]
        return to_linear(variable.read().transpose(order), unit, no_path)


def _check_readable(path: Path) -> None:
    if not path.is_file():
        raise FileError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path.suffix.lower() not in SUFFIXES:
        raise FileError(f"cannot read {path}: the formats are {', '.join(SUFFIXES)}")
    with path.open("rb") as file:
        if not file.read(1):
            raise FileError(f"{path} is empty")
