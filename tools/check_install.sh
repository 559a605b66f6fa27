#!/usr/bin/env bash
# Uses the wheel in dist/, a git URL and a CMake install as a user would: outside the checkout,
# in clean environments, without torch.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

run_example() {
  cmake -S "$root/examples/cpp" -B "$1" -G Ninja --log-level=WARNING "$2"
  cmake --build "$1"
  "$1/solve_drops"
}

[ -z "$(find "$root/dist" -name '*.whl' -size +97656k)" ] || { echo "the wheel exceeds PyPI's 100 MB" >&2; exit 1; }
python -m venv wheel
wheel/bin/pip install --quiet "$root"/dist/*manylinux*.whl
wheel/bin/python -c 'import importlib.util as util; assert util.find_spec("torch") is None'
wheel/bin/cfperf info
wheel/bin/cfperf demo
for weights in $(git -C "$root" ls-files 'cfperf/*.safetensors'); do
  cmp "$root/$weights" wheel/lib/python3*/site-packages/"$weights"
done
(wheel/bin/cfperf beamform sunet --method sunet 2>&1 || true) | grep -F "cfperf[torch]"
run_example from-wheel -Dcfperf_DIR="$(wheel/bin/cfperf info --cmake-dir)"

if [ "$(uname -m)" = x86_64 ]; then
  module=$(wheel/bin/python -c 'import cfperf_kernels._cuda as module; print(module.__file__)')
  # Not every CUDA toolkit has cuobjdump, but Triton brings one.
  triton=$(python -c 'import triton; print(triton.__path__[0])')
  contents=$("$triton/backends/nvidia/bin/cuobjdump" --list-elf --list-ptx "$module")
  for expected in sm_{75,80,86,89,90,100,120}.cubin sm_90.ptx; do
    grep -q "$expected" <<<"$contents" || { echo "the wheel lacks $expected" >&2; exit 1; }
  done
  python "$root/tools/report_gpu_resources.py" "$module" "$root/build/wheel.log"
fi

cmake -S "$root" -B headers --log-level=WARNING -DCMAKE_INSTALL_PREFIX="$scratch/prefix"
cmake --install headers >/dev/null
run_example from-prefix -DCMAKE_PREFIX_PATH="$scratch/prefix"

# This build has no CUDA module, so it also checks that everything else works without one.
python -m venv source
source/bin/pip install --quiet --config-settings=cmake.define.CFPERF_CUDA=OFF \
  --config-settings=cmake.define.CFPERF_ISA=native "git+file://$root"
source/bin/cfperf info | grep "without CUDA"
source/bin/cfperf power ngo2017 --drops 10
