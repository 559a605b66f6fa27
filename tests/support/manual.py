"""Read and run the code blocks of the manual's pages."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read_code_blocks(page, language):
    return [code for tag, code in CODE_BLOCK.findall(page.read_text()) if tag == language]


def read_commands(page):
    """Yield the arguments of each call of cfperf, also through a launcher such as torchrun."""
    for line in "".join(read_code_blocks(page, "sh")).replace("\\\n", "").splitlines():
        tokens = shlex.split(line, comments=True)
        if "cfperf" in tokens[:-1]:
            yield tokens[tokens.index("cfperf") + 1 :]


def run_python_blocks(page):
    namespace = {"__name__": "manual"}
    for block in read_code_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
