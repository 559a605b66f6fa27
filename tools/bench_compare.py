"""Time bench/latency.py on the working tree and on a commit, alternately. Fails on a slowdown.

Both are copied to build/compare/, with this environment's dependencies. Native code is built
only for a commit whose sources differ from the working tree's, and then once.
"""

import argparse
import hashlib
import io
import json
import os
import shutil
import site
import subprocess
import sys
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build" / "compare"
BENCHMARKS = ROOT / "bench" / "latency.py"
PACKAGES = {"cfperf": "cfperf", "cfperf_kernels": "kernels/cfperf_kernels"}
MIN_ROUND_COUNT, MAX_ROUND_COUNT = 3, 8  # a benchmark that looks slower gets the further rounds
TOLERANCE = 0.10

#: For each benchmark, its minimum time in each round. Each round is a new process.
Times = dict[str, list[float]]


def run_git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def hash_native_sources(tree: Path) -> str:
    sources = [tree / "CMakeLists.txt", *sorted((tree / "csrc").rglob("*"))]
    contents = [(str(p.relative_to(tree)), p.read_bytes()) for p in sources if p.is_file()]
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]


def get_native_module(tree: Path) -> Path:
    if (key := hash_native_sources(tree)) == hash_native_sources(ROOT):
        from cfperf_kernels import _cpu

        return Path(_cpu.__file__)
    built = CACHE / f"native-{key}-{sys.implementation.cache_tag}"
    if not built.exists():
        print("Building the commit's native code", flush=True)
        options = ["--no-deps", "--no-build-isolation", "-Ccmake.define.CFPERF_CUDA=OFF"]
        with tempfile.TemporaryDirectory(dir=CACHE) as temporary_directory:
            install = [
                sys.executable,
                "-m",
                "pip",
                "install",
                "--quiet",
                "--target",
                temporary_directory,
            ]
            subprocess.run([*install, *options, tree], check=True)
            Path(temporary_directory, "cfperf_kernels").rename(built)
    return next(built.glob("_cpu*.so"))


def copy_packages(tree: Path, name: str) -> Path:
    """Copy both packages to a directory, and return it. numba's cache there is kept."""
    for stale in (CACHE / name).rglob("*.py"):
        stale.unlink()
    for package, source in PACKAGES.items():
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(tree / source, CACHE / name / package, ignore=caches, dirs_exist_ok=True)
    shutil.copy2(get_native_module(tree), CACHE / name / "cfperf_kernels")
    return CACHE / name


def copy_commit_packages(commit: str) -> Path:
    with tempfile.TemporaryDirectory() as tree:
        with tarfile.open(fileobj=io.BytesIO(run_git("archive", commit))) as archive:
            archive.extractall(tree, filter="data")
        return copy_packages(Path(tree), "base")


def measure_round(
    directory: Path, names: list[str], times: Times
) -> subprocess.CompletedProcess[str]:
    """Add one round of the named benchmarks, or of all, to `times`."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(directory), *site.getsitepackages()]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    }
    (report := directory / "round.json").unlink(missing_ok=True)
    # Without -S, the editable install would supply the working tree to both sides.
    command = [sys.executable, "-S", "-m", "pytest", "-q", "--tb=line", "--noconftest"]
    command += ["-p", "pytest_benchmark.plugin", f"--benchmark-json={report}", "--benchmark-quiet"]
    command += ["--benchmark-max-time=0.04", "--benchmark-disable-gc"]
    command += [f"{BENCHMARKS}::test_{name}" for name in names] or [str(BENCHMARKS)]
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True
    )
    if not (report.exists() and report.stat().st_size):
        sys.exit(f"{process.stdout}{process.stderr}\nNo benchmark ran in {directory}.")
    for row in json.loads(report.read_text())["benchmarks"]:
        times[row["name"].removeprefix("test_")].append(row["stats"]["min"])
    return process


def find_regressions(base: Times, work: Times) -> list[str]:
    """Return the benchmarks whose best round exceeds the base's second best by TOLERANCE.

    Noise only adds time, so the minimum suffices for `work`. The base's minimum may be an outlier.
    """
    return [
        name
        for name in work
        if len(base.get(name, [])) > 1 and min(work[name]) > (1 + TOLERANCE) * sorted(base[name])[1]
    ]


def print_table(base: Times, work: Times) -> None:
    width, failed = max(map(len, work)), find_regressions(base, work)
    print(f"\n{'':{width}}  base (µs)  now (µs)  change  rounds")
    for name, times in work.items():
        before = min(base[name]) if name in base else None
        old, change = (f"{before * 1e6:.1f}", f"{min(times) / before - 1:+.0%}") if before else "--"
        row = f"{name:{width}}  {old:>9}  {min(times) * 1e6:8.1f}  {change:>6}  {len(times):6}"
        print(row + "  SLOWER" * (name in failed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="a commit, branch or tag")
    try:
        commit = run_git("rev-parse", "--verify", f"{parser.parse_args().base}^{{commit}}")
    except subprocess.CalledProcessError:
        parser.error(f"{parser.parse_args().base!r} is not a commit")
    CACHE.mkdir(parents=True, exist_ok=True)
    base: Times = defaultdict(list)
    work: Times = defaultdict(list)
    sides = [
        (copy_commit_packages(commit.decode().strip()), base),
        (copy_packages(ROOT, "work"), work),
    ]
    for round_index in range(MAX_ROUND_COUNT):
        names = find_regressions(base, work) if round_index >= MIN_ROUND_COUNT else []
        if round_index >= MIN_ROUND_COUNT and not names:
            break
        print(f"Round {round_index + 1}: {', '.join(names) or 'all'}", flush=True)
        for directory, times in sides[:: -1 if round_index % 2 else 1]:
            process = measure_round(directory, names, times)
            if process.returncode and times is work:  # the base may lack a newer operation
                sys.exit(
                    f"{process.stdout}{process.stderr}\nA benchmark fails on the working tree."
                )
    print_table(base, work)
    if missing := sorted(work.keys() - base.keys()):
        print(f"\nNot compared, because they fail on the base: {', '.join(missing)}")
    if failed := find_regressions(base, work):
        sys.exit(
            f"\nMore than {TOLERANCE:.0%} slower than {commit.decode()[:7]}: {', '.join(failed)}"
        )
    print(f"\nNothing is more than {TOLERANCE:.0%} slower than {commit.decode()[:7]}.")


if __name__ == "__main__":
    main()
