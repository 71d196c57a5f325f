"""Runs tests/checkpoint/tool, which describes its commands."""

import json
import os
import subprocess

from support.paths import TOOLS

TOOL = TOOLS / "checkpoint_tool"


def run_tool(*arguments, env=None, **options):
    """Without `env` the tool is offline, so that a mistyped folder reaches no server."""
    env = os.environ | {"HF_HUB_OFFLINE": "1"} if env is None else env
    command = [TOOL, *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, **options)


def report_of(*arguments, **options):
    result = run_tool(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal_of(*arguments, **options):
    """The one line of a refusal. A crash or a success fails the test."""
    result = run_tool(*arguments, **options)
    assert result.returncode == 1, result
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr
