#!/usr/bin/env bash
# Builds a wheel that holds the libraries that the program links, in the folder $2. $1 is a Python
# that has packaging/requirements.txt. What is opened at run time (MPI, OpenCL, CUDA) stays out.
set -euo pipefail

python=$1
output=$2
plain=$(mktemp -d)
trap 'rm -rf "$plain"' EXIT

"$python" -m pip wheel --verbose --no-build-isolation --no-deps --wheel-dir "$plain" \
  "$(realpath "$(dirname "$0")/..")"
# auditwheel looks for patchelf on the PATH.
PATH=$(dirname "$python"):$PATH "$python" -m auditwheel repair --wheel-dir "$output" "$plain"/*.whl
