"""Measure Octavo beside its peers on one kind of work, and print the medians as JSON.

Runs alternate. Octavo and each --url are measured over HTTP by `octavo bench`. Each --peer is a
command with the flags and table of llama.cpp's llama-batched-bench. Settings of one peer share a
name, and each of its figures is that of its best setting.

example: compare.py --work short --peer 'ik=PATH/llama-batched-bench -m q8_0.gguf -rtr' \\
             -- HuggingFaceTB/SmolLM2-360M-Instruct --quantization int8
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

Figures = dict[str, float]


@dataclass(frozen=True)
class Work:
    prompt_tokens: int
    output_tokens: int
    streams: int = 1


WORKS = {"short": Work(512, 128), "streams": Work(128, 128, streams=16), "long": Work(7000, 128)}


def run_bench(command: list[str], work: Work) -> Figures:
    flags = (
        f"--prompt-tokens {work.prompt_tokens} --output-tokens {work.output_tokens} "
        f"--concurrency {work.streams} --repeats 1 --no-gates --json"
    )
    record = json.loads(subprocess.check_output([*command, *flags.split()]))
    level, limits = record["levels"][-1], record["limits"] or {}
    if work.streams > 1:
        figures = {"total": level["throughputOut"], "total_share": level["arithmeticShare"]}
    else:
        figures = {
            "prefill": record["tokSPrefill"],
            "decode": record["tokSOut"],
            "prefill_share": limits.get("prefillShare"),
            "decode_share": limits.get("decodeShare"),
        }
    figures |= {
        "read_gb_s": limits.get("readGbS"),
        "int8_gop_s": limits.get("int8GopS"),
        "peak_gb": record["peakRamGb"],
    }
    return {key: value for key, value in figures.items() if value is not None}


def run_peer(command: list[str], work: Work) -> Figures:
    context = work.streams * (work.prompt_tokens + work.output_tokens)
    # A first row warms it up with the whole prompt, as `octavo bench` does, unless the run is long.
    outputs = f"8,{work.output_tokens}" if context < 1024 else work.output_tokens
    flags = f"-c {context} -npp {work.prompt_tokens} -ntg {outputs} -npl {work.streams}"
    output = subprocess.check_output([*command, *flags.split()], stderr=subprocess.STDOUT)
    row = [line for line in output.splitlines() if line.startswith(b"|")][-1]
    prefill, _, decode, seconds = map(float, row.split(b"|")[6:10])
    if work.streams > 1:
        return {"total": work.streams * work.output_tokens / seconds}
    return {"prefill": prefill, "decode": decode}


def best_medians(settings: list[list[Figures]]) -> Figures:
    return {
        key: round(max(statistics.median(run[key] for run in runs) for runs in settings), 3)
        for key in settings[0][0]
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--octavo", default="build/octavo")
    parser.add_argument("--work", choices=WORKS, default="short")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--url", action="append", default=[], metavar="NAME=URL")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("model", nargs="+", help="the model and flags for `octavo bench`")
    args = parser.parse_args()

    work, threads = WORKS[args.work], ["--threads", str(args.threads)]
    bench = [args.octavo, "bench"]
    runners: list[tuple[str, Callable[[], Figures]]] = [
        ("Octavo", partial(run_bench, [*bench, *args.model, *threads], work))
    ]
    for name, command in (peer.split("=", 1) for peer in args.peer):
        runners.append((name, partial(run_peer, [*shlex.split(command), *threads], work)))
    for name, url in (server.split("=", 1) for server in args.url):
        runners.append((name, partial(run_bench, [*bench, "--url", url], work)))

    runs: list[list[Figures]] = [[] for _ in runners]
    for _ in range(args.rounds):
        for (name, run), own in zip(runners, runs, strict=True):
            own.append(run())
            print(name, own[-1], file=sys.stderr)

    settings: dict[str, list[list[Figures]]] = {}
    for (name, _run), own in zip(runners, runs, strict=True):
        settings.setdefault(name, []).append(own)
    print(json.dumps({name: best_medians(own) for name, own in settings.items()}, indent=2))


if __name__ == "__main__":
    main()
