"""Measure the gaps between a running stream's tokens while the server reads a long prompt.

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
STREAM_TOKENS = 256


def token_times(port: int, prompt_tokens: int, output_tokens: int) -> list[float]:
    body = {
        "prompt": random.Random(prompt_tokens).choices(range(100, 30000), k=prompt_tokens),
        "max_tokens": output_tokens,
        "ignore_eos": True,
        "return_token_ids": True,
    }
    return [when for when, _ in events(port, "/v1/completions", body)]


def main() -> None:
    args = serve_parser(__doc__).parse_args()

    with serving(args.octavo, args.serve) as port, ThreadPoolExecutor() as pool:
        stream = pool.submit(token_times, port, 16, STREAM_TOKENS)
        token_times(port, 8, 8)  # By its end the stream is running.
        start = time.perf_counter()
        end = token_times(port, PROMPT_TOKENS, 1)[0]
        gaps = [b - a for a, b in pairwise(stream.result()) if b > start and a < end]
    figures = {
        "prompt_s": end - start,
        "tokens_meanwhile": len(gaps),
        "median_gap_s": statistics.median(gaps),
        "longest_gap_s": max(gaps),
    }
    print(json.dumps({key: round(value, 2) for key, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
