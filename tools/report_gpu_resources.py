"""Check the sm_90 kernels' spills and occupancy, and write bench/results/gpu-resources.md.

Usage: python tools/report_gpu_resources.py MODULE BUILD_LOG

MODULE is the CUDA extension module. BUILD_LOG is the output of its build with
CFPERF_REPORT_RESOURCES=ON. No GPU is needed.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import triton

ROOT = Path(__file__).resolve().parents[1]
# One Hopper multiprocessor.
SCHEDULER_COUNT, REGISTERS_PER_SCHEDULER, MAX_WARPS, MAX_BLOCKS = 4, 16384, 64, 32
SHARED_BYTES, RESERVED_BYTES_PER_BLOCK = 228 * 1024, 1024
#: The minimum numbers of problems and of warps on one multiprocessor.
TARGETS = {
    "Sum rate, (16, 16)": (4, 0),
    "Max-min, (100, 40)": (2, 16),
    **{f"`hermitian_solve`, order {order}": (24, 24) for order in (4, 8, 16)},
}
HEADER = """# GPU resources

`make check-full` wrote this page from the compiler's output for sm_90, and from the launch policy
for a large batch on an H100. Nothing here is a measured time. Sizes are (APs, users), and systems
are complex64. The last two columns count what one multiprocessor holds.

An inlined kernel may keep values in local memory between its loops. The check fails if an innermost
loop of one touches local memory, or if any other kernel spills at all.

| Kernel | Group size | Registers | Shared KiB per group | Bytes spilled | Problems | Warps |
|---|---|---|---|---|---|---|
"""


def run_command(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def demangle_names(text):
    return re.sub(r"\b(cfperf|\w*blocks)::", "", run_command("c++filt", input=text))


def read_compiler_report(log):
    """Return {kernel: (registers, spilled bytes of it and its functions)}."""
    sections = demangle_names(log).split("Compiling entry function '")[1:]
    return {
        section.partition("' for")[0]: (
            int(re.search(r"Used (\d+) registers", section)[1]),
            sum(map(int, re.findall(r"(\d+) bytes spill stores", section))),
        )
        for section in sections
        if section.partition("\n")[0].endswith("for 'sm_90'")
    }


def count_spills_in_loops(code):
    """Count the accesses to local memory in the innermost loops of one kernel's machine code."""
    instructions = [
        (int(address, 16), text)
        for address, text in re.findall(r"/\*([0-9a-f]{4,})\*/ +([^;]*);", code)
    ]
    branches = [
        (address, int(text.split()[-1], 16), "BRA.DIV" in text)
        for address, text in instructions
        if re.search(r"\bBRA\b.*0x", text)
    ]
    # The paths for diverged warps follow the kernel's body, and jump back into it.
    body_end = min(
        (target for _, target, is_diverged in branches if is_diverged), default=sys.maxsize
    )
    loops = [(target, address) for address, target, _ in branches if target < address < body_end]
    innermost = [
        loop
        for loop in loops
        if not any(loop != other and loop[0] <= other[0] and other[1] <= loop[1] for other in loops)
    ]
    accesses = [address for address, text in instructions if re.search(r"\b(LDL|STL)\b", text)]
    return sum(any(start <= address <= end for start, end in innermost) for address in accesses)


def find_spills(module, report):
    """Yield a message for each kernel that spills where it must not."""
    listing = demangle_names(
        run_command(triton.knobs.nvidia.cuobjdump.path, "-sass", "-arch=sm_90", module)
    )
    code_by_kernel = dict(part.split("\n", 1) for part in listing.split("Function : ")[1:])
    for kernel, (_, spilled_bytes) in report.items():
        if "solve_inlined" in kernel:
            if count := count_spills_in_loops(code_by_kernel[kernel]):
                yield f"{count} accesses to local memory in innermost loops: {kernel}"
        elif spilled_bytes:
            yield f"{spilled_bytes} bytes spilled: {kernel}"


def list_groups():
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory) / "print_gpu_thread_groups"
        run_command(
            "c++",
            "-std=c++17",
            f"-I{ROOT}/csrc/include",
            ROOT / "tools/print_gpu_thread_groups.cpp",
            "-o",
            program,
        )
        return [line.split(";") for line in run_command(program).splitlines()]


def count_resident_blocks(register_count, shared_bytes, thread_count):
    registers_per_warp = -(-register_count // 8) * 8 * 32  # allocated in units of 8 per thread
    warp_count = min(SCHEDULER_COUNT * (REGISTERS_PER_SCHEDULER // registers_per_warp), MAX_WARPS)
    block_bytes = -(-shared_bytes // 128) * 128 + RESERVED_BYTES_PER_BLOCK
    return min(warp_count * 32 // thread_count, SHARED_BYTES // block_bytes, MAX_BLOCKS)


def main(module, log_path):
    report = read_compiler_report(Path(log_path).read_text())
    failures, rows, unchecked = list(find_spills(module, report)), [], set(TARGETS)
    for case, solver, group, *numbers in list_groups():
        shared_bytes, thread_count, group_count = map(int, numbers)
        ((register_count, spilled_bytes),) = (
            usage for kernel, usage in report.items() if solver in kernel and group in kernel
        )
        block_count = count_resident_blocks(register_count, shared_bytes, thread_count)
        problem_count, warp_count = block_count * group_count, block_count * thread_count // 32
        rows.append(
            f"| {case} | {thread_count // group_count} | {register_count} | "
            f"{shared_bytes / group_count / 1024:.1f} | {spilled_bytes} | "
            f"{problem_count} | {warp_count} |\n"
        )
        unchecked.discard(case)
        min_problem_count, min_warp_count = TARGETS.get(case, (1, 1))
        if problem_count < min_problem_count or warp_count < min_warp_count:
            failures.append(
                f"{case} has {problem_count} problems and {warp_count} warps; "
                f"expected at least {min_problem_count} and {min_warp_count}"
            )
    failures += [f"{case} was not reported" for case in unchecked]
    (ROOT / "bench/results/gpu-resources.md").write_text(HEADER + "".join(rows))
    print("".join(rows))
    return "\n".join(failures) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
