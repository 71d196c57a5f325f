"""Measure decode with and without a JSON schema, over HTTP.

Runs alternate, and each figure is a median. Each round's schemas are new to the server, so no mask
comes from an earlier round. A free answer gets as many tokens as the constrained one before it.

example: structured.py -- HuggingFaceTB/SmolLM2-360M-Instruct --quantization int8
"""

import json
import statistics
from typing import Any

from octavo_server import events, serve_parser, serving

TOKENS = 192
Json = dict[str, Any]


def list_of(**properties: Json) -> Json:
    """Long enough that no answer ends early."""
    item = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "array", "items": item, "minItems": TOKENS}


SCHEMAS = {
    "free strings": list_of(name={"type": "string"}, note={"type": "string"}),
    "bounded strings": list_of(
        name={"type": "string", "maxLength": 20},
        note={"type": "string", "minLength": 40, "maxLength": 120},
    ),
    "numbers, enums and formats": list_of(
        age={"type": "integer", "minimum": 0, "maximum": 2**40},
        mood={"enum": ["calm", "curious", "cross"]},
        born={"type": "string", "format": "date-time"},
    ),
    "patterns": list_of(words={"type": "string", "pattern": "^[A-Za-z ]+$", "maxLength": 80}),
}


def decode(port: int, fields: Json) -> tuple[int, float]:
    """The tokens after the first, and their rate."""
    body = {"prompt": "People, as JSON:", "return_token_ids": True} | fields
    chunks = events(port, "/v1/completions", body)
    times = [when for when, chunk in chunks for _ in chunk["choices"][0]["token_ids"]]
    if len(times) < 2:
        raise SystemExit(f"the server gave no answer to {fields}")
    return len(times) - 1, (len(times) - 1) / (times[-1] - times[0])


def compare(port: int, schema: Json, rounds: int) -> dict[str, float]:
    bound, free = [], []
    for seed in range(rounds):
        named = {"name": "people", "schema": schema | {"title": f"round {seed}"}}
        shape = {"type": "json_schema", "json_schema": named}
        tokens, rate = decode(port, {"seed": seed, "max_tokens": TOKENS, "response_format": shape})
        bound.append(rate)
        free.append(decode(port, {"seed": seed, "max_tokens": tokens + 1, "ignore_eos": True})[1])
    slowdowns = [100 * (1 - one / other) for one, other in zip(bound, free, strict=True)]
    figures = {"free_tokens_s": free, "schema_tokens_s": bound, "slower_percent": slowdowns}
    return {name: round(statistics.median(values), 2) for name, values in figures.items()}


def main() -> None:
    parser = serve_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    with serving(args.octavo, [*args.serve, "--no-speculation"]) as port:
        decode(port, {"max_tokens": 16, "ignore_eos": True})
        results = {name: compare(port, schema, args.rounds) for name, schema in SCHEMAS.items()}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
