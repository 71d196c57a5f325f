"""Starting `octavo serve` and streaming from it, for the benchmarks."""

import http.client
import json
import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Server:
    port: int
    pid: int
    ready_s: float

    def peak_resident_mb(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def serving(program: str, arguments: list[str]) -> Iterator[Server]:
    start = time.perf_counter()
    command = [program, "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r":(\d+)/", process.stdout.readline() if process.stdout else "")
            if address is None:
                raise SystemExit("Octavo did not start")
            yield Server(int(address[1]), process.pid, time.perf_counter() - start)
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
