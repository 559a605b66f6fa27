#!/usr/bin/env bash
# Builds and runs the C++ tests in one configuration: address, thread, clang or neon.
set -euo pipefail
cd "$(dirname "$0")/.."

build=build/cpp-$1 runner=() compiler=${CXX:-c++}
case $1 in
  address) flags="-O1 -march=native -fsanitize=address,undefined -fno-sanitize-recover=all" ;;
  thread) flags="-O1 -fsanitize=thread" ;;
  clang) flags="-O2 -march=native -Wall" compiler=clang++ ;;
  neon) flags="-O2 -static" compiler=aarch64-linux-gnu-g++ runner=(qemu-aarch64) ;;
esac
for tool in "$compiler" ${runner[@]+"${runner[@]}"}; do
  command -v "$tool" >/dev/null || { echo "$tool is missing; see CONTRIBUTING.md" >&2; exit 1; }
done
cmake -S tests/cpp -B "$build" -G Ninja --log-level=WARNING \
  -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_CXX_FLAGS="$flags"
cmake --build "$build"
TSAN_OPTIONS=halt_on_error=1 ${runner[@]+"${runner[@]}"} "$build/cfperf_tests"
