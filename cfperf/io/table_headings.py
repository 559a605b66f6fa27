"""What a table's headings say about its columns."""

import re

from cfperf.io.axes import CORE_AXES, find_axis_name

_IDENTIFIER = re.compile(
    r"(\w+_)?(id|idx|index|name|label)|no|nr|row|unnamed_0"
    r"|(ap|bs)s?_(ue|user)s?|(ue|user)s?_(ap|bs)s?"  # a corner cell such as AP/user
)
_IDENTIFIER_SUFFIX = re.compile(r"_?(id|idx|index|no|nr|num|number|name|label)$")
_COORDINATE = re.compile(
    r"((ap|bs|ue|user|tx|rx|pos|position)_)?"
    r"([xyz]|lat|latitude|lon|lng|longitude|alt|altitude|height|easting|northing|distance)"
    r"(_(pos|position|coord|m|km|deg))*"
)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average)\b", re.I)


def normalize_heading(heading: str) -> str:
    """Make `User ID`, `user-id` and `user_id` equal."""
    return "_".join(re.findall(r"[^\W_]+", heading.casefold()))


def get_axis_word(heading: str) -> str:
    """Return `user` for `User ID`, so that a heading can be matched with an axis name."""
    return _IDENTIFIER_SUFFIX.sub("", normalize_heading(heading)).replace("access_point", "ap")


def find_heading_axis(heading: str) -> str | None:
    """Return the standard name of the axis that a column indexes, if its heading names one."""
    return find_axis_name(get_axis_word(heading), CORE_AXES)


def is_identifier(heading: str) -> bool:
    return bool(find_heading_axis(heading) or _IDENTIFIER.fullmatch(normalize_heading(heading)))


def is_coordinate(heading: str) -> bool:
    return _COORDINATE.fullmatch(normalize_heading(heading)) is not None


def is_summary(label: str) -> bool:
    return _SUMMARY.match(label) is not None
