"""Runs `octavo eval`."""

import json
import subprocess

from support.paths import OCTAVO


def run_eval(model, text_file, *flags):
    command = [OCTAVO, "eval", model, "--text", text_file, *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def evaluate(model, text_file, *flags):
    """The JSON report."""
    result = run_eval(model, text_file, "--json", *flags)
    assert result.returncode == 0, result.stderr
    print(result.stdout)
    return json.loads(result.stdout)
