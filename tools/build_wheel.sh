#!/usr/bin/env bash
# Builds an sdist and, from it, a manylinux wheel, both in dist/. On x86-64 this needs nvcc.
set -euo pipefail
cd "$(dirname "$0")/.."

cuda=$([ "$(uname -m)" = x86_64 ] && echo ON || echo AUTO)
rm -rf dist build/unrepaired
mkdir -p build
python -m build --outdir build/unrepaired \
  -Ccmake.define.CFPERF_CUDA="$cuda" -Ccmake.define.CFPERF_CUDA_ARCHITECTURES=all \
  -Ccmake.define.CFPERF_REPORT_RESOURCES=ON >build/wheel.log 2>&1 || { tail -n 50 build/wheel.log; exit 1; }
auditwheel repair --wheel-dir dist build/unrepaired/*.whl
mv build/unrepaired/*.tar.gz dist/
