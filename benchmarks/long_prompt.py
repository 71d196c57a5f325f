"""Measure how a long prompt delays a running stream and a short request, and they delay it.

example: long_prompt.py -- HuggingFaceTB/SmolLM2-360M-Instruct --quantization int8
"""

import json
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from octavo_server import events, serve_parser, serving

PROMPT_TOKENS = 4000
SHORT_TOKENS = 30
STREAM_TOKENS = 256


def token_times(port: int, prompt_tokens: int, output_tokens: int) -> list[float]:
    body = {
        "prompt": random.Random(prompt_tokens).choices(range(100, 30000), k=prompt_tokens),
        "max_tokens": output_tokens,
        "ignore_eos": True,
        "return_token_ids": True,
    }
    return [when for when, _ in events(port, "/v1/completions", body)]


def prompt_seconds(port: int, tokens: int) -> float:
    start = time.perf_counter()
    return token_times(port, tokens, 1)[0] - start


def measure(port: int) -> dict[str, float]:
    usual_gap_s = statistics.median(b - a for a, b in pairwise(token_times(port, 16, 64)))
    alone_s = prompt_seconds(port, PROMPT_TOKENS)
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(token_times, port, 16, STREAM_TOKENS)
        token_times(port, 8, 8)  # By its end the stream is running.
        start = time.perf_counter()
        long = pool.submit(prompt_seconds, port, PROMPT_TOKENS)
        time.sleep(alone_s * 3 / 4)
        short_s = prompt_seconds(port, SHORT_TOKENS)
        end = start + long.result()
        gaps = [b - a for a, b in pairwise(stream.result()) if b > start and a < end]
    return {
        "usual_gap_s": usual_gap_s,
        "longest_gap_in_usual": max(gaps) / usual_gap_s,
        "short_request_in_usual": short_s / usual_gap_s,
        "prompt_alone_s": alone_s,
        "prompt_times_alone": (end - start) / alone_s,
    }


def main() -> None:
    parser = serve_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    # Drafts would make tokens come in bursts, with no usual gap.
    flags = [*args.serve, "--no-speculation", "--no-enable-prefix-caching"]
    with serving(args.octavo, flags) as port:
        runs = [measure(port) for _ in range(args.rounds)]
    medians = {key: round(statistics.median(run[key] for run in runs), 3) for key in runs[0]}
    print(json.dumps(medians, indent=2))


if __name__ == "__main__":
    main()
