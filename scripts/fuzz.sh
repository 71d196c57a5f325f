#!/usr/bin/env bash
# Builds the fuzzers and runs each, or the named ones, for SECONDS. What a fuzzer learns is kept in
# build/fuzz/corpus, and an input that fails in build/fuzz/findings.
set -euo pipefail

if [[ ! ${1-} =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 SECONDS [FUZZER...]" >&2
  exit 2
fi
seconds=$1
shift
cd "$(dirname "$0")/.."
seeds=(tests/fuzz/seeds/*)
names=("$@")
((${#names[@]} > 0)) || names=("${seeds[@]##*/}")

cmake --preset fuzz
cmake --build --preset fuzz --target "${names[@]/#/fuzz_}"

for name in "${names[@]}"; do
  mkdir -p "build/fuzz/corpus/$name" build/fuzz/findings
  # An input that uses up a limit of work takes many seconds under the sanitizers.
  "build/fuzz/fuzz/$name" -max_total_time="$seconds" -max_len=4096 -timeout=120 -verbosity=0 \
    -print_funcs=0 -print_final_stats=1 -artifact_prefix="build/fuzz/findings/$name-" \
    "build/fuzz/corpus/$name" "tests/fuzz/seeds/$name"
  echo "$name: no findings"
done
