"""Starting `octavo serve` and streaming from it, for the benchmarks."""

import argparse
import http.client
import json
import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any


def serve_parser(description: str | None) -> argparse.ArgumentParser:
    """With the two arguments that `serving` takes."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--octavo", default="build/octavo")
    parser.add_argument("serve", nargs="+", help="the model and flags for `octavo serve`")
    return parser


@contextmanager
def serving(program: str, arguments: list[str]) -> Iterator[int]:
    """Gives the port."""
    command = [program, "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r":(\d+)/", process.stdout.readline() if process.stdout else "")
            if address is None:
                raise SystemExit("Octavo did not start")
            yield int(address[1])
        finally:
            process.terminate()


def events(port: int, path: str, body: Mapping[str, object]) -> list[tuple[float, Any]]:
    """Each chunk of a streamed reply, with the time at which it came."""
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        text = json.dumps({**body, "stream": True})
        connection.request("POST", path, text, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        if reply.status != 200:
            raise SystemExit(reply.read().decode())
        lines = [(time.perf_counter(), line) for line in reply if line.startswith(b"data: {")]
    return [(when, json.loads(line.removeprefix(b"data: "))) for when, line in lines]
