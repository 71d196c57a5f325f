"""Schema-constrained replies over HTTP, from a model whose random weights know nothing of JSON."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from jsonschema import Draft202012Validator
from support.schemas import BY_HAND, EXAMPLES, Cat
from support.server import serve

CONFIG = {
    "model_type": "llama",
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 2048,
    "eos_token_id": 299,
}
SCHEMAS = BY_HAND + [example.model_json_schema() for example in EXAMPLES]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random-model")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    with serve(folder, "--load-format", "dummy", "--threads", 1) as running:
        yield running


def complete(server, schema, seed, favoured, bias):
    """Token i of this model is byte i."""
    body = {
        "prompt": "Answer:",
        "seed": seed,
        "max_tokens": 2000,
        "logit_bias": {ord(character): bias for character in favoured},
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
    }
    return server.post("/v1/completions", body)["choices"][0]


def test_500_seeded_replies_validate(server):
    def reply(seed):
        return complete(server, SCHEMAS[seed % len(SCHEMAS)], seed, '"}],', 3)

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(reply, range(520)))
    finished = {seed: r["text"] for seed, r in enumerate(replies) if r["finish_reason"] == "stop"}
    assert len(finished) >= 500
    assert len(set(finished.values())) > 400
    for seed, text in finished.items():
        Draft202012Validator(
            SCHEMAS[seed % len(SCHEMAS)], format_checker=Draft202012Validator.FORMAT_CHECKER
        ).validate(json.loads(text))


@pytest.mark.parametrize("favoured", [" \n", "0123456789"])
def test_a_bias_towards_blanks_or_digits_still_ends(server, favoured):
    schema = Cat.model_json_schema()
    schema["properties"]["lives"] = {"type": "number"}
    reply = complete(server, schema, 1, favoured, 100)
    assert reply["finish_reason"] == "stop"
    assert sum(map(reply["text"].count, favoured)) >= 20
    Draft202012Validator(schema).validate(json.loads(reply["text"]))
