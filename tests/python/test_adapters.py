"""LoRA adapters against PEFT."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.logits import float32_model, text_tokens, transformers_logits
from support.model_cache import cached_model
from support.paths import OCTAVO
from support.server import serve

TEXT = "The secret word of the lighthouse keeper is marmalade, and he tells it to every gull. " * 3
KINDS = [
    dict(r=8, target_modules="all-linear"),
    dict(r=5, target_modules=["q_proj", "v_proj"], use_rslora=True),
    dict(r=16, target_modules=["up_proj", "down_proj"], layers_to_transform=[1]),
    dict(
        r=4, target_modules="all-linear", rank_pattern={"k_proj": 40}, alpha_pattern={"o_proj": 3}
    ),
]


def with_lora(base, seed=0, **settings):
    import peft
    import torch

    torch.manual_seed(seed)
    return peft.get_peft_model(float32_model(base), peft.LoraConfig(**settings))


def draw_adapter(folder, base, index):
    with_lora(base, index, init_lora_weights=False, **KINDS[index]).save_pretrained(folder)


def train_adapter(folder, base):
    import torch

    model = with_lora(base, **KINDS[0])
    tokens = torch.tensor([text_tokens(base, TEXT)[:24]])
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 1e-3)
    for _ in range(8):
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)


def drawn(base, index):
    return cached_model(f"lora-{base.name}-{index}", draw_adapter, base, index)


def logprobs(server, name, tokens):
    body = {"model": name, "prompt": tokens, "max_tokens": 0, "echo": True, "logprobs": 0}
    found = server.post("/v1/completions", body)["choices"][0]["logprobs"]["token_logprobs"]
    return np.array(found[1:])


def pefts_logprobs(base, adapter, tokens):
    import peft
    import torch

    model = peft.PeftModel.from_pretrained(float32_model(base), adapter)
    rows = torch.tensor(transformers_logits(model, tokens)).log_softmax(-1)
    return rows[range(len(tokens) - 1), tokens[1:]].numpy()


@pytest.mark.slow
def test_a_trained_adapter_is_pefts(smollm):
    adapter = cached_model("lora-smollm", train_adapter, smollm)
    tokens = text_tokens(smollm, TEXT)
    expected = pefts_logprobs(smollm, adapter, tokens)
    flags = ["--enable-lora", "--lora-modules", f"keeper={adapter}"]
    with serve(smollm, *flags, "--dtype", "float32") as server:
        error = abs(logprobs(server, "keeper", tokens) - expected).max()
        effect = abs(logprobs(server, None, tokens) - expected).mean()
    with serve(smollm, *flags, "-q", "int8") as server:
        narrow = abs(logprobs(server, "keeper", tokens) - expected).mean()
    print(f"FP32 {error:.1e}; int8 {narrow:.3f} of an effect of {effect:.2f}")
    assert error < 2e-3 and effect > 0.5 and narrow < effect / 20


@pytest.mark.parametrize(
    ("family", "kinds", "ranks"),
    [("tiny_qwen3", 4, 1), ("tiny_llama", 4, 2), ("tiny_granite", 1, 1), ("tiny_qwen3_moe", 0, 1)],
)
def test_each_kind_is_pefts(request, family, kinds, ranks):
    base = request.getfixturevalue(family)
    adapters = {str(index): drawn(base, index) for index in range(kinds) or [1]}
    tokens = text_tokens(base, TEXT)
    listed = [f"{name}={folder}" for name, folder in adapters.items()]
    with serve(base, "--dtype", "float32", "-tp", ranks, "--lora-modules", *listed) as server:
        for name, folder in adapters.items():
            expected = pefts_logprobs(base, folder, tokens)
            assert abs(logprobs(server, name, tokens) - expected).max() < 2e-3
            assert abs(logprobs(server, None, tokens) - expected).max() > 0.1


def test_one_on_a_delta_net_is_pefts(tiny_qwen3_5, tmp_path):
    layers = r".*language_model.*(_proj|in_proj_\w+)"
    with_lora(tiny_qwen3_5, init_lora_weights=False, target_modules=layers).save_pretrained(
        tmp_path
    )
    tokens = text_tokens(tiny_qwen3_5, TEXT)
    expected = pefts_logprobs(tiny_qwen3_5, tmp_path, tokens)
    with serve(tiny_qwen3_5, "--dtype", "float32", "--lora-modules", f"a={tmp_path}") as server:
        assert abs(logprobs(server, "a", tokens) - expected).max() < 2e-3


@pytest.mark.threads
@pytest.mark.parametrize("flags", [["-q", "int8"], ["--dtype", "bfloat16"]])
def test_four_in_a_batch_give_their_bits_alone_and_share_no_prefix(tiny_qwen3, flags):
    def answer(server, name):
        body = {"model": name, "prompt": TEXT, "max_tokens": 40, "temperature": 0, "logprobs": 2}
        return server.post("/v1/completions", body)["choices"][0]["logprobs"]

    adapters = {f"a{index}": drawn(tiny_qwen3, index) for index in range(4)}
    alone = {}
    for name, folder in [*adapters.items(), (None, None)]:
        own = ["--lora-modules", json.dumps({"name": name, "path": str(folder)})] if name else []
        with serve(tiny_qwen3, *flags, "--no-speculation", *own) as server:
            alone[name] = answer(server, name)
    listed = [f"{name}={folder}" for name, folder in adapters.items()]
    with (
        serve(tiny_qwen3, *flags, "--lora-modules", *listed) as server,
        ThreadPoolExecutor(5) as pool,
    ):
        for _ in ("computed", "cached"):
            assert list(pool.map(lambda name: answer(server, name), alone)) == list(alone.values())
        assert server.metric("vllm:prefix_cache_hits_total") > 0
        cards = {each.id: each.parent for each in server.client().models.list()}
        assert cards == {str(tiny_qwen3): None} | dict.fromkeys(adapters, str(tiny_qwen3))


@pytest.mark.parametrize(
    ("base", "change", "words"),
    [
        ("tiny_qwen3", {"use_dora": True}, "use_dora"),
        ("tiny_qwen3", {"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ("tiny_qwen3", {"peft_type": "IA3"}, "peft_type"),
        ("tiny_qwen2", {}, "the model that it was trained on"),
        ("tiny_qwen3_moe", {}, "a layer that"),
    ],
)
def test_one_that_does_not_fit_is_refused_by_name(
    request, tiny_qwen3, tmp_path, base, change, words
):
    folder = shutil.copytree(drawn(tiny_qwen3, 0), tmp_path / "adapter")
    config = folder / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    command = [OCTAVO, "inspect", request.getfixturevalue(base), "--lora-modules", f"mine={folder}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "'mine'" in result.stderr and words in result.stderr
