#!/usr/bin/env bash
# All that an hour on a fresh machine with an NVIDIA card should show. Each piece is cut off after nine
# minutes, and leaves its log in $OUT, by default build/gpu-check.
set -uo pipefail

cd "$(dirname "$0")/.." || exit
out=${OUT:-build/gpu-check}
octavo=build/release/octavo
pieces=(build test bench profile)

piece_build() {
  make build && scripts/install-packages.sh test && cmake --preset release -DOCTAVO_BUILD_TESTS=ON &&
    cmake --build --preset release --target octavo_cuda_test octavo_opencl_test
}

piece_test() {
  build/release/tests/backend/cuda/octavo_cuda_test && build/release/tests/backend/gpu/octavo_opencl_test
}

piece_bench() { $octavo self-test --device cuda --report "$out/cuda.txt"; }

# The same kernels without the fast paths, to see what each gains.
piece_profile() {
  OCTAVO_CUDA_TWINS=0 $octavo self-test --device cuda --enforce-eager --report "$out/cuda-portable.txt"
}

if [[ ${1-} == --piece ]]; then
  "piece_$2"
  exit
fi
(($# > 0)) || set -- "${pieces[@]}"
mkdir -p "$out"
status=0
for piece; do
  if [[ " ${pieces[*]} " != *" $piece "* ]]; then
    echo "usage: $0 [PIECE...], of: ${pieces[*]}" >&2
    exit 2
  fi
  timeout 540 scripts/check-gpu.sh --piece "$piece" 2>&1 | tee "$out/$piece.log" || status=1
done
exit $status
