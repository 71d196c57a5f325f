#!/usr/bin/env bash
# Brings the virtual environment in the folder $1 to the versions in the file $2.
set -euo pipefail

venv=$1
requirements=$2
cmp --silent "$requirements" "$venv/installed.txt" && exit 0

[[ -x $venv/bin/python ]] || /usr/bin/python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --no-deps --requirement "$requirements"
cp "$requirements" "$venv/installed.txt"
