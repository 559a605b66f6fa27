"""What the user says about a table's header and columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

#: Headings, or positions from 1, as a sequence or separated by commas.
Columns = str | Sequence[str | int] | None


@dataclass(frozen=True)
class TableLayout:
    """The roles of the columns of a text table or a worksheet, by heading or position from 1.

    Example:
        >>> TableLayout.parse(index_columns="ap,user", value_columns="gain").index_columns
        ('ap', 'user')
    """

    #: The columns that hold indices, such as the drop, the AP and the user of a long table.
    index_columns: tuple[str, ...] = ()
    #: The columns that hold the array's values.
    value_columns: tuple[str, ...] = ()
    #: Whether the first row is a header. None detects it.
    header: bool | None = None
    #: Read empty cells, and the rows that a long table omits, as NaN.
    allow_missing: bool = False

    @classmethod
    def parse(
        cls,
        index_columns: Columns = None,
        value_columns: Columns = None,
        header: bool | None = None,
    ) -> Self:
        """Create a layout from the values of options or arguments."""
        return cls(_split_columns(index_columns), _split_columns(value_columns), header)

    def with_marker(self, no_path: float | None) -> Self:
        """Allow missing values if the marker for no path is NaN, which pandas leaves empty."""
        return replace(self, allow_missing=no_path is not None and math.isnan(no_path))


def _split_columns(columns: Columns) -> tuple[str, ...]:
    names = columns.split(",") if isinstance(columns, str) else columns or ()
    return tuple(filter(None, (str(name).strip() for name in names)))
