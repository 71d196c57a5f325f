"""Drafts from the checkpoint's own head, and speculation as users ask for it."""

import json
import random
import subprocess

import numpy as np
import pytest
from support.draft_head import VOCAB_SIZE, WithDraftHead
from support.logits import octavo_logits, random_tokens
from support.model_files import edit_tensors
from support.paths import OCTAVO
from support.server import serve

DRAFTED = "vllm:spec_decode_num_draft_tokens_total"
ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"


@pytest.mark.parametrize("family", ["qwen3_5", "qwen3_5_moe"])
def test_the_draft_head_follows_its_formula(tmp_path, family):
    model = WithDraftHead(tmp_path, family, layers=4)
    tokens = random_tokens(model.folder, 80)
    _, wanted = model.step(model.outputs(tokens), [*tokens[1:], 0])
    got = octavo_logits(model.folder, tokens, dtype="float32", draft=1, decode_tokens=20)
    assert wanted.std() > 1
    assert np.abs(got - wanted).max() < 5e-4


def test_the_server_drafts_what_the_formula_does(tmp_path):
    import torch

    model = WithDraftHead(tmp_path, "qwen3_5", layers=24)
    allowed = [10, 11]

    def drafts_after(tokens):
        outputs, next_tokens = model.outputs(tokens[:-1]), tokens[1:]
        for _ in range(2):
            own, logits = model.step(outputs, next_tokens)
            outputs = torch.cat([outputs, own[-1:]])
            next_tokens = [*next_tokens, max(allowed, key=lambda token: logits[-1][token])]
        return next_tokens[-2:]

    config = '{"method": "mtp", "num_speculative_tokens": 2}'
    fields = {"max_tokens": 4, "temperature": 0, "return_token_ids": True}
    fields["logit_bias"] = dict.fromkeys(allowed, 50)
    seen = set()
    with serve(model.folder, "--dtype", "float32", "--speculative-config", config) as server:
        for seed in range(16):
            before = server.metric(DRAFTED), server.metric(ACCEPTED)
            prompt = random.Random(seed).choices(range(3, VOCAB_SIZE), k=5 + seed)
            reply = server.post("/v1/completions", fields | {"prompt": prompt})
            answer = reply["choices"][0]["token_ids"]
            # The figures of a step are published when the next one starts.
            server.post("/v1/completions", {"prompt": prompt, "max_tokens": 1})
            drafted, accepted = (
                server.metric(DRAFTED) - before[0],
                server.metric(ACCEPTED) - before[1],
            )

            first = drafts_after(prompt + answer[:1])
            right = int(first[0] == answer[1]) + int(first == answer[1:3])
            seen.add(right)
            if drafted == 3:
                assert right == 0
                right = int(drafts_after(prompt + answer[:2])[0] == answer[2])
            assert drafted >= 2 and accepted == right
    assert seen == {0, 1, 2}


def test_a_head_that_the_config_announces_drafts_by_default_unless_it_is_unfit(tmp_path):
    folder = WithDraftHead(tmp_path, "qwen3_5", layers=24).folder
    body = {"prompt": [5, 6, 7], "max_tokens": 3, "temperature": 0, "logprobs": 1}

    def run(announced):
        config = json.loads((folder / "config.json").read_text())
        config["text_config"]["mtp_num_hidden_layers"] = announced
        (folder / "config.json").write_text(json.dumps(config))
        with serve(folder, "--dtype", "float32") as server:
            choices = server.post("/v1/completions", body)["choices"]
            server.post("/v1/completions", body | {"max_tokens": 1})
            return choices, server.metric(DRAFTED)

    wanted, drafted = run(announced=0)
    assert drafted == 0 and run(announced=1) == (wanted, 1)
    with edit_tensors(folder / "model.safetensors") as tensors:
        del tensors["mtp.norm.weight"]
    assert run(announced=1) == (wanted, 0)


def test_a_checkpoint_without_a_draft_head_is_refused(tiny_qwen3_5):
    command = [OCTAVO, "inspect", tiny_qwen3_5, "--speculative-config.method", "mtp"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "has no mtp.* tensors" in result.stderr


@pytest.mark.slow
def test_a_real_model_rewrites_a_text_to_the_same_bits_in_fewer_steps(smollm):
    text = (
        "The old bridge was finished in 1874, after eleven years of work. It rests on seven arches."
    )
    request = {
        "messages": [{"role": "user", "content": f"Repeat this text exactly: {text}"}],
        "max_tokens": 40,
        "temperature": 0.3,
        "seed": 1,
        "logprobs": True,
    }
    with serve(smollm, "-q", "int8", "--no-speculation") as plain:
        wanted = plain.stream("/v1/chat/completions", request)
        assert plain.metric(DRAFTED) == 0
    with serve(smollm, "-q", "int8") as server:
        got = server.stream("/v1/chat/completions", request)
        assert [chunk["choices"] for chunk in got] == [chunk["choices"] for chunk in wanted]
        assert server.metric(ACCEPTED) > 10
