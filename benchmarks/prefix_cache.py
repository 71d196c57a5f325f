"""Measure the time to the first token of a chat's first and second turn on a long system prompt.

example: prefix_cache.py -- HuggingFaceTB/SmolLM2-360M-Instruct --quantization int8
"""

import json
import statistics
import time
from typing import Any

from octavo_server import events, serve_parser, serving

PREFIX_TOKENS = 2000
ROUNDS = 3


def turn(port: int, messages: list[dict[str, str]]) -> dict[str, Any]:
    body = {
        "messages": messages,
        "max_tokens": 24,
        "temperature": 0,
        "stream_options": {"include_usage": True},
    }
    start = time.perf_counter()
    *chunks, (_, last) = events(port, "/v1/chat/completions", body)
    return {
        "seconds": chunks[0][0] - start,
        "text": "".join(chunk["choices"][0]["delta"].get("content") or "" for _, chunk in chunks),
        "prompt_tokens": last["usage"]["prompt_tokens"],
        "cached_tokens": last["usage"]["prompt_tokens_details"]["cached_tokens"],
    }


def main() -> None:
    args = serve_parser(__doc__).parse_args()

    firsts, seconds = [], []
    with serving(args.octavo, args.serve) as port:
        for number in range(ROUNDS):
            # Each sentence is ten tokens. The number keeps one round from hitting another's pages.
            rules = " Keep every answer short, plain and kind too." * (PREFIX_TOKENS // 10)
            messages = [
                {"role": "system", "content": f"{number}{rules}"},
                {"role": "user", "content": "What is the capital of France?"},
            ]
            firsts.append(turn(port, messages))
            messages += [
                {"role": "assistant", "content": firsts[-1]["text"]},
                {"role": "user", "content": "And what is the capital of Spain?"},
            ]
            seconds.append(turn(port, messages))

    keys = ("seconds", "prompt_tokens", "cached_tokens")
    first, second = (
        {key: round(statistics.median(run[key] for run in runs), 3) for key in keys}
        for runs in (firsts, seconds)
    )
    ratio = round(first["seconds"] / second["seconds"], 1)
    print(json.dumps({"first": first, "second": second, "times sooner": ratio}, indent=2))


if __name__ == "__main__":
    main()
