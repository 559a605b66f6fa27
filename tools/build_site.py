"""Build the manual into build/site with Zensical, and fail on any warning.

Zensical reads one directory, but the manual also links to the README, the examples and the
benchmark results. This script copies all linked files to build/site-source and rewrites the links.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
STAGING_DIRECTORY = ROOT / "build/site-source"  # `docs_dir` in mkdocs.yml
ROOT_PAGES = [ROOT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")]
# A fenced block is matched as a unit, so that its code is never parsed as a link.
LINK = re.compile(r'^```.*?^```|(?:(?<=\]\()|(?<=src="))(?!\w+:)([^)"#\s]+)', re.M | re.S)


def get_staged_path(source):
    """Return the path in `STAGING_DIRECTORY` of a file or directory of the repository."""
    if source.is_relative_to(DOCS):
        return STAGING_DIRECTORY / source.relative_to(DOCS)
    name = "index.md" if source == ROOT / "README.md" else str(source.relative_to(ROOT))
    return STAGING_DIRECTORY / f"{name.removesuffix('.md')}.md"


def format_listing(source):
    """Return a Markdown page that shows a source file, or the files of a directory."""
    files = [file for file in [source, *sorted(source.glob("*"))] if file.is_file()]
    blocks = [
        f'```{file.suffix[1:] or "text"} title="{file.name}"\n{file.read_text().rstrip()}\n```'
        for file in files
    ]
    return "\n\n".join([f"# {source.relative_to(ROOT)}", *blocks])


def stage_page(source):
    """Write the page for `source` and, recursively, for each file that it links to."""
    destination = get_staged_path(source)
    if destination.exists() or not source.exists():  # Zensical reports the broken link
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.touch()  # ends the recursion when two pages link to each other

    def rewrite_link(match):
        if match[1] is None:
            return match[0]
        target = (source.parent / match[1]).resolve()
        stage_page(target)
        return os.path.relpath(get_staged_path(target), destination.parent)

    if source.suffix == ".md":
        destination.write_text(LINK.sub(rewrite_link, source.read_text()))
    else:
        destination.write_text(format_listing(source))


def build_site():
    shutil.rmtree(STAGING_DIRECTORY, ignore_errors=True)
    shutil.copytree(DOCS, STAGING_DIRECTORY, ignore=shutil.ignore_patterns("*.md"))
    for page in [*ROOT_PAGES, *DOCS.rglob("*.md")]:
        stage_page(page)
    command = [sys.executable, "-m", "zensical", "build", "--strict", "--clean"]
    process = subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)
    sys.stderr.write(process.stderr)
    # Griffe logs its warnings about docstrings to stderr, and --strict does not count them.
    return process.returncode or int("griffe:" in process.stderr)


if __name__ == "__main__":
    sys.exit(build_site())
