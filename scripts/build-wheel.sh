#!/usr/bin/env bash
# Builds a wheel that holds the libraries that the program links, in the folder $2. $1 is a Python
# that has packaging/requirements.txt. What is opened at run time (MPI, OpenCL, CUDA) stays out.
set -euo pipefail

python=$(realpath --no-symlinks "$1")
output=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m pip wheel --verbose --no-build-isolation --no-deps --wheel-dir "$work" \
  "$(realpath "$(dirname "$0")/..")"
# auditwheel looks for patchelf on the PATH.
PATH=$(dirname "$python"):$PATH "$python" -m auditwheel repair --wheel-dir "$work/whole" "$work"/*.whl
install -D --mode 644 --target-directory "$output" "$work"/whole/*.whl
