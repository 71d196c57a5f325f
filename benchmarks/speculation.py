"""Measure how much faster drafts make decoding, on editing a file and on new questions.

Each round starts fresh servers: one without speculation, and one with the defaults or for each
--config. Requests alternate. A prompt's figure is the median of its ratios to plain decoding.

example: speculation.py -- HuggingFaceTB/SmolLM2-1.7B-Instruct -q int8
"""

import json
import statistics
from collections import defaultdict
from contextlib import ExitStack

from octavo_server import events, serve_parser, serving

FILE = '''import csv
from pathlib import Path


def read_stock(path: Path) -> dict[str, int]:
    """Adds up the counts of each article in a CSV file."""
    totals: dict[str, int] = {}
    with path.open(newline="") as lines:
        for row in csv.DictReader(lines):
            name = row["article"].strip().lower()
            totals[name] = totals.get(name, 0) + int(row["count"])
    return totals


def low_articles(stock: dict[str, int], least: int = 5) -> list[str]:
    """The articles that should be ordered again, scarcest first."""
    names = [name for name, count in stock.items() if count < least]
    return sorted(names, key=lambda name: stock[name])


def main() -> None:
    stock = read_stock(Path("stock.csv"))
    for name in low_articles(stock):
        print(f"Order more {name}: only {stock[name]} left.")
'''
EDIT = (
    f"```python\n{FILE}```\n\nRename `read_stock` to `load_stock`. Reply with only the whole file."
)
TASKS = {
    "chat": [
        "Why does a river flood in spring, and what can a town do about it?",
        "How do I bake bread at home?",
        "Explain what a hash table is.",
        "What should I think about before getting a dog?",
        "Why did the Roman Empire fall?",
        "How do aeroplanes stay in the air?",
        "Give me advice for my first week at university.",
        "What is the difference between weather and climate?",
        "How can I get better at chess?",
        "Tell me about the life of honey bees.",
    ],
    "edit": [EDIT],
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
    parser.add_argument("--config", action="append", help="a --speculative-config; repeatable")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=96, help="of an answer in chat")
    args = parser.parse_args()

    flags = {config: ["-sc", config] for config in args.config or []} or {"default": []}
    work = [(task, prompt) for task, prompts in TASKS.items() for prompt in prompts]
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(args.rounds):
        with ExitStack() as stack:
            plain = stack.enter_context(serving(args.octavo, [*args.serve, "--no-speculation"]))
            ports = {
                name: stack.enter_context(serving(args.octavo, [*args.serve, *own]))
                for name, own in flags.items()
            }
            for task, prompt in work:
                most = args.tokens if task == "chat" else len(FILE)
                plain_s, wanted = decode(plain, prompt, most)
                for name, port in ports.items():
                    seconds, tokens = decode(port, prompt, most)
                    if tokens != wanted:
                        raise SystemExit(f"{name} changed the answer to: {prompt}")
                    ratios[name, prompt].append(plain_s / seconds)

    def summarize(name: str, prompts: list[str]) -> dict[str, float]:
        own = [statistics.median(ratios[name, prompt]) for prompt in prompts]
        return {"median": round(statistics.median(own), 2), "least": round(min(own), 2)}

    summary = {
        name: {task: summarize(name, prompts) for task, prompts in TASKS.items()} for name in flags
    }
    print(json.dumps(summary, indent=2))


if __name__ == "__main__":
    main()
