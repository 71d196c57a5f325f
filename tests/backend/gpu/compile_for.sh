#!/usr/bin/env bash
# Usage: compile_for.sh amd|intel PROGRAM TARGET
# Compiles the kernels as a vendor's driver would, without a card, and fails on a register spill.
set -euo pipefail

program=$(realpath "$2")
target=$3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

skip() {
  echo "Skipped: needs $1"
  exit 77
}

fail() {
  echo "$1"
  exit 1
}

compile_for_amd() {
  local libraries
  libraries=$(compgen -G '/usr/lib/*/amdgcn/bitcode' || true)
  command -v clang-19 >/dev/null || skip clang-19
  [[ -n $libraries ]] || skip rocm-device-libs
  clang-19 -x cl -cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt -O3 -Wall -Werror -S \
    --target=amdgcn-amd-amdhsa -mcpu="$target" -mcode-object-version=4 \
    --rocm-device-lib-path="$libraries" "$program" -o kernels.s
  grep -q v_dot4 kernels.s || fail "The int8 products do not use the dot instruction."
  grep -q '\.private_segment_fixed_size: 0' kernels.s || fail "The compiler reported no kernels."
  if grep '\.private_segment_fixed_size: [1-9]' kernels.s; then fail "A kernel spills."; fi
}

compile_for_intel() {
  command -v ocloc >/dev/null || skip "ocloc, from intel-opencl-icd"
  ocloc compile -file "$program" -device "$target" \
    -options "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt" 2>&1 | tee log.txt
  grep -q 'Build succeeded' log.txt || fail "The build failed."
  if grep -qi spill log.txt; then fail "A kernel spills."; fi
}

"compile_for_$1"
