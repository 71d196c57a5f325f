#!/usr/bin/env bash
# Builds the conformance suite for Arm in the folder $1, and runs its NEON and i8mm cases under qemu.
set -euo pipefail

for tool in aarch64-linux-gnu-g++ qemu-aarch64; do
  if ! command -v "$tool" >/dev/null; then
    echo "Skipped: needs $tool"
    exit 77
  fi
done

cmake -S "$(dirname "$0")" -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
cmake --build "$1" --parallel "$(nproc)"
qemu-aarch64 -cpu max "$1/conformance" --gtest_filter='*/neon:*/i8mm' | tee "$1/results.txt"
# A filter that matches nothing would pass too.
grep -q ' OK .*/neon' "$1/results.txt"
grep -q ' OK .*/i8mm' "$1/results.txt"
