#!/usr/bin/env bash
# Usage: oclgrind.sh TEST_PROGRAM FILTER
# Runs tests in Oclgrind's simulator, and fails on a race, an access out of bounds or a wrong call.
set -euo pipefail

# Octavo opens libOpenCL itself, so the simulator must be a driver and not a preloaded library.
driver=/usr/lib/oclgrind/liboclgrind-rt-icd.so
if [[ ! -e $driver ]]; then
  echo "Skipped: needs oclgrind"
  exit 77
fi
export OCL_ICD_VENDORS=$driver OCLGRIND_DATA_RACES=1 OCLGRIND_CHECK_API=1 OCLGRIND_MAX_ERRORS=20
export OCLGRIND_NUM_THREADS=1
OCLGRIND_LOG=$(mktemp)
export OCLGRIND_LOG
trap 'rm -f "$OCLGRIND_LOG"' EXIT

control=$("$1" --gtest_also_run_disabled_tests --gtest_filter='Steps.DISABLED_WithARace*')
if [[ $control == *"No OpenCL device"* ]]; then
  echo "Skipped: needs libOpenCL, and a build with its headers"
  exit 77
fi
if ! grep -q 'data race' "$OCLGRIND_LOG" || ! grep -q 'Invalid write' "$OCLGRIND_LOG"; then
  echo "Oclgrind missed the faults that it was given."
  exit 1
fi

: >"$OCLGRIND_LOG"
# A filter that matches nothing would pass too.
"$1" --gtest_filter="$2" | tee /dev/stderr | grep ' OK ' >/dev/null
cat "$OCLGRIND_LOG"
[[ ! -s $OCLGRIND_LOG ]]
