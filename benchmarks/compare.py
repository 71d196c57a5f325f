"""Measure Octavo beside a llama.cpp-style peer: a 512-token prefill, and the decode after it.

Runs alternate, and each figure is a median. Octavo is measured over HTTP, and the peer by its own
llama-bench, once for each setting. The ratios are against the peer's best setting for that figure.

example: compare.py --peer-bench PATH/llama-bench --peer '-m q8_0.gguf -rtr 1' \\
             -- HuggingFaceTB/SmolLM2-360M-Instruct --quantization int8
"""

import argparse
import json
import os
import random
import re
import shlex
import statistics
import subprocess
import time

from octavo_server import events, serving

PROMPT_TOKENS = 512
DECODE_TOKENS = 128
Figures = dict[str, float]


def stream_rates(port: int, seed: int) -> Figures:
    body = {
        "prompt": random.Random(seed).choices(range(100, 30000), k=PROMPT_TOKENS),
        "max_tokens": DECODE_TOKENS + 1,
        "temperature": 0,
        "ignore_eos": True,
        "return_token_ids": True,
    }
    start = time.perf_counter()
    times = [when for when, _ in events(port, "/v1/completions", body)]
    if len(times) != DECODE_TOKENS + 1:
        raise SystemExit(f"expected {DECODE_TOKENS + 1} chunks, but got {len(times)}")
    return {
        "prefill": PROMPT_TOKENS / (times[0] - start),
        "decode": DECODE_TOKENS / (times[-1] - times[0]),
    }


def run_octavo(program: str, arguments: list[str]) -> Figures:
    with serving(program, arguments) as server:
        stream_rates(server.port, seed=0)  # The peer warms up too.
        rates = stream_rates(server.port, seed=1)
        return rates | {"ready_s": server.ready_s, "peak_mb": server.peak_resident_mb()}


def run_peer(command: list[str]) -> Figures:
    work = ["-p", str(PROMPT_TOKENS), "-n", "0", "-gp", f"{PROMPT_TOKENS},{DECODE_TOKENS}"]
    output = subprocess.run(
        [*command, *work, "-r", "1", "-o", "json"], capture_output=True, text=True, check=True
    ).stdout
    prefill, decode = map(float, re.findall(r'"avg_ts": ([\d.]+)', output))
    return {"prefill": prefill, "decode": decode}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--octavo", default="build/octavo")
    parser.add_argument("--peer-bench", default="llama-bench")
    parser.add_argument("--peer", action="append", default=[], help="one setting; repeatable")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("serve", nargs="+", help="the model and flags for `octavo serve`")
    args = parser.parse_args()

    threads = ["--threads", str(args.threads)]
    runs: dict[str, list[Figures]] = {name: [] for name in ["octavo", *args.peer]}
    for _ in range(args.rounds):
        runs["octavo"].append(run_octavo(args.octavo, [*args.serve, *threads]))
        for setting in args.peer:
            runs[setting].append(run_peer([args.peer_bench, *shlex.split(setting), *threads]))

    medians = {
        name: {key: round(statistics.median(run[key] for run in own), 2) for key in own[0]}
        for name, own in runs.items()
    }
    if args.peer:
        medians["octavo over the best peer"] = {
            key: round(medians["octavo"][key] / max(medians[name][key] for name in args.peer), 2)
            for key in ("prefill", "decode")
        }
    print(json.dumps(medians, indent=2))


if __name__ == "__main__":
    main()
