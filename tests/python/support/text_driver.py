"""A client of tests/text/driver, through which tests reach the tokenizer and the templates."""

import json
import subprocess

from support.paths import TOOLS


class InputError(Exception):
    """Octavo refused the request."""


class TextDriver:
    program = "text_driver"

    def __enter__(self):
        self._process = subprocess.Popen(
            [TOOLS / self.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        return self

    def __exit__(self, *_):
        self._process.communicate()
        assert self._process.returncode == 0

    def ask(self, action, **fields):
        request = json.dumps({"action": action, **fields}, ensure_ascii=False)
        self._process.stdin.write(request.encode() + b"\n")
        self._process.stdin.flush()
        line = self._process.stdout.readline()
        assert line, f"the driver died on {request[:500]}"
        reply = json.loads(line)
        if "error" in reply:
            raise InputError(reply["error"])
        return reply["result"]

    def encode(self, text, add_special_tokens=True):
        return self.ask("encode", text=text, add_special_tokens=add_special_tokens)


def assert_same(ours, reference, context=""):
    """Compares long sequences, for which pytest's own report would take minutes."""
    if ours == reference:
        return
    pairs = enumerate(zip(ours, reference, strict=False))
    at = next((i for i, (a, b) in pairs if a != b), min(len(ours), len(reference)))
    window = slice(max(at - 10, 0), at + 20)
    raise AssertionError(
        f"{context!a:.300} differs at {at}:\n{ours[window]!a:.500}\n{reference[window]!a:.500}"
    )
