"""Serving models with experts and recurrent state."""

import json
import subprocess

import pytest
from support.model_files import edit_json, edit_tensors
from support.models import make_tiny
from support.paths import OCTAVO
from support.server import serve

# As in Qwen3.5, an answer starts in a block of reasoning, which the history leaves out.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>\n"
)
SYSTEM = " ".join(f"Rule {number}: be brief and kind." for number in range(30))
SCORING = {"max_tokens": 8, "temperature": 0, "logprobs": True, "top_logprobs": 3}
PAGE = 32


def chat(server, messages, **fields):
    """The choice, and how many of the prompt's tokens were cached and in all."""
    reply = server.post("/v1/chat/completions", {"messages": messages} | SCORING | fields)
    usage = reply["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    return reply["choices"][0], cached, usage["prompt_tokens"]


def inspect(folder, *flags):
    command = [OCTAVO, "inspect", folder, "--json", *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def refusal(folder, *flags):
    result = inspect(folder, *flags)
    assert (result.returncode, result.stdout) == (1, ""), result
    return result.stderr


@pytest.fixture(scope="module")
def server(tiny_qwen3_5_moe_quark_int8):
    with serve(tiny_qwen3_5_moe_quark_int8, "--chat-template", TEMPLATE, "--threads", 1) as ready:
        yield ready


def test_questions_behind_one_system_prompt_hit_the_cache(server):
    system = {"role": "system", "content": SYSTEM}
    shared = server.post("/tokenize", {"prompt": SYSTEM})["count"]
    for number in range(10):
        messages = [system, {"role": "user", "content": f"{number}: what now? " * 20}]
        choice, cached, _ = chat(server, messages)
        assert cached > shared - PAGE if number > 0 else cached == 0
        cold, cached, _ = chat(server, messages, cache_salt=f"cold {number}")
        assert (choice, cached) == (cold, 0)


def test_a_chat_hits_the_cache_though_its_reasoning_is_dropped(server):
    messages = []
    before = 0
    for turn in range(5):
        messages.append({"role": "user", "content": f"Turn {turn}. " + "Tell me more. " * 20})
        choice, cached, total = chat(server, messages, max_tokens=70)
        # The generation prompt differs from how the answer is rendered later.
        assert before - 2 * PAGE < cached <= before
        assert choice == chat(server, messages, max_tokens=70, cache_salt=f"turn {turn}")[0]
        before = total
        messages.append({"role": "assistant", "content": "Gladly. " * 10})
        chat(server, [{"role": "user", "content": f"Name chat {turn}. " * 30}])
    assert cached > 400


def test_experts_that_are_read_from_disk_give_the_same_bits(server, tiny_qwen3_5_moe_quark_int8):
    messages = [{"role": "user", "content": SYSTEM}]
    flags = ["--chat-template", TEMPLATE, "--resident-experts", 2]
    with serve(tiny_qwen3_5_moe_quark_int8, *flags) as small:
        assert chat(small, messages, max_tokens=40)[0] == chat(server, messages, max_tokens=40)[0]
        assert "2 of each layer's experts" in small.log()


def test_inspect_says_what_a_model_larger_than_memory_keeps(tmp_path):
    """Transformers' defaults for the family are the 35B's shape."""
    (tmp_path / "config.json").write_text('{"model_type": "qwen3_5_moe", "text_config": {}}')
    flags = ["--load-format", "dummy", "--quantization", "int8"]
    whole = json.loads(inspect(tmp_path, *flags).stdout)
    assert round(whole["parameters"] / 1e7) == 3466
    assert 3.0e9 < whole["active_parameters"] < 3.6e9
    assert whole["linear_attention_layers"] == 30
    plain = json.loads(inspect(tmp_path, *flags, "--no-speculation").stdout)
    state_bytes = plain["memory"]["state_bytes_per_sequence"]
    assert 60 < state_bytes / 2**20 < 66
    assert 1 < whole["memory"]["state_bytes_per_sequence"] / state_bytes < 1.1

    some = json.loads(inspect(tmp_path, *flags, "--resident-experts", 56).stdout)
    saved = whole["memory"]["weight_bytes"] - some["memory"]["weight_bytes"]
    assert saved == pytest.approx(200 * 40 * 3 * 512 * 2048, rel=0.005)


def test_experts_take_only_the_memory_that_is_allowed(tiny_qwen3_5_moe):
    memory = json.loads(inspect(tiny_qwen3_5_moe).stdout)["memory"]
    assert memory["resident_experts"] == 8
    tight = inspect(tiny_qwen3_5_moe, "--kv-cache-memory-bytes", memory["available_bytes"])
    assert json.loads(tight.stdout)["memory"]["resident_experts"] == 1


def test_draft_tensors_are_skipped_and_other_strays_are_not(copy_model):
    import torch

    folder = copy_model("tiny_qwen3_5")
    with edit_tensors(folder / "model.safetensors") as tensors:
        assert any(name.startswith("model.visual.") for name in tensors)
        tensors["mtp.fc.weight"] = torch.zeros(128, 256)
    assert inspect(folder).returncode == 0
    with edit_tensors(folder / "model.safetensors") as tensors:
        tensors["model.language_model.extra.weight"] = torch.zeros(2)
    assert "model.language_model.extra.weight" in refusal(folder)


@pytest.mark.parametrize("count", [7, 9])
def test_stacked_experts_must_be_as_many_as_the_config_says(tmp_path, count):
    make_tiny(tmp_path, "qwen3_moe", stacked=True, vocab_size=64, tokenizer=False)
    with edit_tensors(tmp_path / "model.safetensors") as tensors:
        name = "model.layers.1.mlp.experts.down_proj"
        tensors[name] = tensors[name].repeat(2, 1, 1)[:count].clone()
    message = refusal(tmp_path)
    assert f"[{count}, 128, 96], but config.json calls for [8, 128, 96]" in message


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("num_experts_per_tok", 9, "only 8 experts"),
        ("linear_num_key_heads", 3, "must divide linear_num_value_heads"),
        ("layer_types", ["linear_attention"] * 4, "must have full attention"),
        ("layer_types", ["sliding_attention"] * 4, "Only linear_attention and full_attention"),
        ("layer_types", ["full_attention"], "one entry a layer"),
        ("moe_intermediate_size", None, "whole number"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, tiny_qwen3_5_moe, key, value, advice):
    (tmp_path / "config.json").write_bytes((tiny_qwen3_5_moe / "config.json").read_bytes())
    with edit_json(tmp_path / "config.json") as config:
        config["text_config"][key] = value
    message = refusal(tmp_path, "--load-format", "dummy")
    assert f"text_config.{key}" in message and advice in message


YARN = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 32768}


@pytest.mark.parametrize(
    "overrides", [{"text_config": {"rope_parameters": YARN}}, {"rope_scaling": YARN}]
)
def test_overrides_reach_the_text_config(tiny_qwen3_5, overrides):
    report = json.loads(inspect(tiny_qwen3_5, "--hf-overrides", json.dumps(overrides)).stdout)
    assert report["config"]["max_position_embeddings"] == 4 * 32768
    assert report["config"]["hidden_size"] == 128
