"""Requests in the shapes that lm-eval 0.4 and guidellm 0.8 send, read as those two read them."""

import json

import pytest
from support.logits import float32_model, transformers_logits
from support.server import serve


@pytest.fixture(scope="module")
def server(tiny_llama):
    with serve(tiny_llama, "--dtype", "float32", "--served-model-name", "m") as started:
        yield started


def test_lm_eval_finds_the_servers_tokenizer(server, tiny_llama):
    info = json.loads(server.request("GET", "/tokenizer_info")[1])
    stored = json.loads((tiny_llama / "tokenizer_config.json").read_text())
    for key in ("eos_token", "bos_token", "pad_token", "chat_template"):
        assert info[key] == stored[key]
    body = {"prompt": info["eos_token"], "add_special_tokens": False}
    assert server.post("/tokenize", body)["tokens"] == [2]


@pytest.mark.slow
def test_lm_eval_scores_continuations_as_transformers_does(server, tiny_llama):
    import numpy as np
    import torch

    model = float32_model(tiny_llama)
    context = [504, 3575, 282, 4649]
    best = int(transformers_logits(model, context)[-1].argmax())
    # Tokens 120 to 122 are parts of characters, so their texts are alike.
    prompts = [[*context, best], [*context, 120, 121, 122], [*context, best, 7]]
    body = {"model": "m", "prompt": prompts, "temperature": 0, "max_tokens": 1, "logprobs": 1}
    choices = server.post("/v1/completions", body | {"seed": 1234, "echo": True})["choices"]
    greedy = []
    for prompt, choice in zip(prompts, choices, strict=True):
        values = choice["logprobs"]["token_logprobs"][len(context) : -1]
        tops = choice["logprobs"]["top_logprobs"][len(context) : -1]
        rows = torch.tensor(transformers_logits(model, prompt)).log_softmax(-1).numpy()
        truth = [rows[place - 1, prompt[place]] for place in range(len(context), len(prompt))]
        np.testing.assert_allclose(values, truth, atol=1e-3)
        greedy.append([value == max(top.values()) for value, top in zip(values, tops, strict=True)])
    assert greedy == [[True], [False] * 3, [True, False]]


def test_lm_eval_generates_for_a_batch(server):
    body = {"model": "m", "max_tokens": 5, "temperature": 0, "seed": 1234}
    body["stop"] = ["\n\n", "Question:", "<|im_end|>"]
    prompts = [[504, 3575], [282]]
    batch = server.post("/v1/completions", body | {"prompt": prompts})["choices"]
    for index, prompt in enumerate(prompts):
        (alone,) = server.post("/v1/completions", body | {"prompt": [prompt]})["choices"]
        assert batch[index] == alone | {"index": index}


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/completions", {"prompt": "Hi", "max_tokens": 7}),
        (
            "/v1/chat/completions",
            {
                "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
                "max_completion_tokens": 7,
            },
        ),
    ],
)
def test_guidellm_gets_a_fixed_length_and_usage_in_every_chunk(server, path, fields):
    options = {"include_usage": True, "continuous_usage_stats": True}
    body = {"model": "m", "stream_options": options, "ignore_eos": True, "stop": None}
    chunks = server.stream(path, body | fields | {"logit_bias": {"2": 100}})
    counts = [chunk["usage"]["completion_tokens"] for chunk in chunks]
    assert counts == sorted(counts) and counts[-1] == 7 and chunks[-1]["choices"] == []
