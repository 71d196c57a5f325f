"""Measure how much faster each --speculative-config decodes, on a rewrite and on chat.

All servers stay loaded and requests alternate. Each figure is the median ratio to plain decoding.

example: speculation.py --config '{"method": "ngram"}' \\
             -- HuggingFaceTB/SmolLM2-1.7B-Instruct -q int8
"""

import json
import statistics
from contextlib import ExitStack

from octavo_server import events, serve_parser, serving

TEXT = (
    "The old bridge was finished in 1874, after eleven years of work. It is 212 metres long and "
    "rests on seven arches of grey sandstone. In 1931 a barge struck the third pier, and for two "
    "summers people crossed by ferry. Today about 4,500 cars use it each day, and the town is "
    "saving for a second bridge further down the river, where the banks are lower."
)
MISSPELT = TEXT.replace("er ", "re ", 2)
TASKS = {
    "rewrite": [
        f"Repeat this text word for word, but replace bridge with viaduct:\n\n{TEXT}",
        f"Correct the spelling in this text, and change nothing else:\n\n{MISSPELT}",
    ],
    "chat": [
        "Why does a river flood in spring, and what can a town do about it?",
        "How do I bake bread at home?",
        "Explain what a hash table is.",
    ],
}


def decode(port: int, prompt: str, tokens: int) -> tuple[float, list[int]]:
    """The seconds from the first token to the last, and the tokens."""
    body = {
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": tokens,
        "temperature": 0,
        "return_token_ids": True,
    }
    chunks = [
        (when, ids)
        for when, chunk in events(port, "/v1/chat/completions", body)
        if (ids := chunk["choices"][0].get("token_ids"))
    ]
    return chunks[-1][0] - chunks[0][0], [token for _, ids in chunks for token in ids]


def main() -> None:
    parser = serve_parser(__doc__)
    parser.add_argument("--config", action="append", required=True, help="repeatable")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=96)
    args = parser.parse_args()

    ratios: dict[str, dict[str, list[float]]] = {
        config: {task: [] for task in TASKS} for config in args.config
    }
    with ExitStack() as stack:
        plain = stack.enter_context(serving(args.octavo, args.serve))
        ports = {
            config: stack.enter_context(serving(args.octavo, [*args.serve, "-sc", config]))
            for config in args.config
        }
        work = [(task, prompt) for task, prompts in TASKS.items() for prompt in prompts]
        for task, prompt in work * args.rounds:
            plain_s, wanted = decode(plain, prompt, args.tokens)
            for config, port in ports.items():
                seconds, tokens = decode(port, prompt, args.tokens)
                if tokens != wanted:
                    raise SystemExit(f"{config} changed the answer to: {prompt}")
                ratios[config][task].append(plain_s / seconds)

    summary = {
        config: {
            task: {"median": round(statistics.median(own), 2), "least": round(min(own), 2)}
            for task, own in by_task.items()
        }
        for config, by_task in ratios.items()
    }
    print(json.dumps(summary, indent=2))


if __name__ == "__main__":
    main()
