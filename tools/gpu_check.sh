#!/usr/bin/env bash
# Builds for this machine's GPU without a network, then runs the GPU tests, compute-sanitizer and the
# benchmarks. It uses the active Python and its torch. `make gpu-wheels` fetches what that Python may
# lack. Arguments select stages, from: build test sanitize bench.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3} site=$PWD/build/gpu/site
export PYTHONPATH=$site:$PWD/build/gpu/tools:$PWD/tests:$PWD/bench PATH=$PWD/build/gpu/tools/bin:$PATH
# This keeps the checkout's own cfperf, which has no kernels built, off the path.
export PYTHONSAFEPATH=1 PYTHONUNBUFFERED=1

run_build() {
  "$python" -c 'import torch; assert torch.cuda.is_available(), "torch sees no GPU"'
  local install=("$python" -m pip install --quiet --no-index --no-deps --upgrade --ignore-requires-python)
  if [ -d build/gpu-wheels ]; then
    "${install[@]}" --target build/gpu/tools build/gpu-wheels/*.whl
  fi
  "${install[@]}" --no-build-isolation --target "$site" -Cbuild-dir=build/gpu/cmake \
    -Ccmake.define.CFPERF_CUDA=ON -Ccmake.define.CFPERF_ISA=native .
}

# Only files with GPU tests are collected: the others import packages that need not be here.
run_test() {
  OMP_NUM_THREADS=1 "$python" -m pytest -q -n auto --maxprocesses 12 -m gpu \
    $(grep -rl 'mark\.gpu' tests --include='test_*.py')
}

# Without torch's caching allocator, the sanitizer knows the bounds of every tensor.
run_sanitize() {
  local tool pids=() status=0
  for tool in memcheck racecheck synccheck; do
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 timeout 100 compute-sanitizer --tool "$tool" --error-exitcode 1 \
      --kernel-name kns=cfperf "$python" tools/run_small_gpu_cases.py "$tool" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  return $status
}

run_bench() { "$python" bench/gpu.py; }

# After the build, a failed stage does not stop the others: each result is worth having.
status=0
for stage in ${@:-build test sanitize bench}; do
  echo "== $stage, after $SECONDS s"
  if [ "$stage" = build ]; then run_build; else "run_$stage" || status=1; fi
done
echo "== finished after $SECONDS s"
exit $status
