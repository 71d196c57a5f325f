"""Four streams with an adapter each, beside four streams of the model alone, in turns.

example: adapters.py -- HuggingFaceTB/SmolLM2-360M-Instruct -q int8 --no-speculation \\
             --lora-modules a=A b=B c=C d=D
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from octavo_server import events, serve_parser, serving

PROMPT_TOKENS = 128
ANSWER_TOKENS = 128


def tokens_per_second(port: int, names: list[str], first_token: int) -> float:
    def stream(index: int) -> None:
        # No prompt is in the prefix cache.
        prompt = [first_token + index, *range(1000, 1000 + PROMPT_TOKENS - 1)]
        body = {"model": names[index], "prompt": prompt, "max_tokens": ANSWER_TOKENS}
        events(port, "/v1/completions", body | {"ignore_eos": True, "temperature": 0})

    start = time.perf_counter()
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(stream, range(len(names))))
    return len(names) * ANSWER_TOKENS / (time.perf_counter() - start)


def main() -> None:
    parser = serve_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    listed = arguments.serve[arguments.serve.index("--lora-modules") + 1 :]
    names = [each.partition("=")[0] for each in listed]
    with serving(arguments.octavo, arguments.serve) as port:
        rounds = [
            [tokens_per_second(port, own, 100 * turn) for own in ([""] * len(names), names)]
            for turn in range(1, arguments.rounds + 1)
        ]
    base, adapted = map(statistics.median, zip(*rounds, strict=True))
    print(f"base {base:.1f} tokens/s; with adapters {adapted:.1f}, {adapted / base:.0%}")


if __name__ == "__main__":
    main()
