"""Escape user-supplied text for terminals, spreadsheets, LaTeX and plots."""

_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, these would be read as the arguments of \\.
    "[": "{[}",
    "*": "{*}",
}


def escape_control_characters(text: str) -> str:
    """Escape line breaks, escape sequences and other control characters."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def escape_latex(text: str) -> str:
    return escape_control_characters(text).translate(str.maketrans(_LATEX_ESCAPES))


def escape_spreadsheet_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = escape_control_characters(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
