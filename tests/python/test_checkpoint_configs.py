"""config.json and generation_config.json as Octavo reads them, against Transformers."""

import itertools
import json

import pytest
from support.checkpoint_tool import report_of

LLAMA3 = dict(rope_type="llama3", factor=32.0, low_freq_factor=2.0, high_freq_factor=5.0)
LONG = dict(max_position_embeddings=131072)
ORIGINAL = dict(original_max_position_embeddings=8192)
CASES = {
    "defaults": {},
    "sizes": dict(
        vocab_size=1000,
        pad_token_id=0,
        hidden_size=768,
        intermediate_size=100,
        num_hidden_layers=3,
        num_attention_heads=12,
        num_key_value_heads=4,
        max_position_embeddings=99,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
    ),
    "own head size": dict(head_dim=48),
    "absent KV heads": dict(num_attention_heads=64),
    "null KV heads": dict(num_attention_heads=64, num_key_value_heads=None),
    "biases": dict(attention_bias=True, mlp_bias=True),
    "stop list": dict(eos_token_id=[5, 7]),
    "no stop": dict(eos_token_id=None),
    "old spelling": dict(torch_dtype="float16", rope_theta=500000, rope_scaling=None),
    "new spelling": dict(dtype="float32", rope_parameters=dict(rope_theta=1e6)),
    "both spellings": dict(
        dtype="float32", torch_dtype="float16", rope_theta=5, rope_parameters=dict(rope_theta=7)
    ),
    "scaling replaces parameters": dict(
        rope_parameters=dict(rope_theta=7), rope_scaling=dict(type="linear", factor=2.0)
    ),
    "empty scaling": dict(rope_parameters=dict(rope_theta=7), rope_scaling={}),
    "llama3": LONG | dict(rope_theta=5e5, rope_scaling=LLAMA3 | ORIGINAL),
    "llama3 without a length": dict(rope_parameters=LLAMA3),
    "yarn": dict(rope_scaling=dict(type="yarn", factor=4.0) | ORIGINAL),
    "yarn from lengths": LONG | dict(rope_scaling=dict(type="yarn", factor=None) | ORIGINAL),
    "yarn in full": dict(
        original_max_position_embeddings=1024,
        rope_parameters=ORIGINAL
        | dict(rope_type="yarn", factor=2.0, beta_fast=16.0, beta_slow=2.0, attention_factor=1.5),
    ),
    "window switched off": dict(sliding_window=128, use_sliding_window=False, max_window_layers=0),
    "window on no layer": dict(use_sliding_window=True, max_window_layers=32),
    "window of no size": dict(use_sliding_window=True, sliding_window=None),
    "window in use": dict(use_sliding_window=True, max_window_layers=31),
    "window as long as the context": dict(use_sliding_window=True, max_position_embeddings=4096),
}
PLAIN_FIELDS = [
    "model_type",
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "tie_word_embeddings",
]


def windows_of(config):
    """A window that the context never passes counts as none."""
    usual = "sliding_attention" if config.model_type in ("mistral", "phi3") else "full_attention"
    layer_types = getattr(config, "layer_types", None) or [usual] * config.num_hidden_layers
    size = getattr(config, "sliding_window", None) or 0
    size = size if size < config.max_position_embeddings else 0
    return [size if kind == "sliding_attention" else 0 for kind in layer_types]


PAIRS = list(itertools.product(["llama", "granite", "mistral", "qwen2", "qwen3", "smollm3"], CASES))
# Transformers refuses this one.
PAIRS.remove(("mistral", "null KV heads"))


@pytest.mark.parametrize(("family", "case"), PAIRS)
def test_config_equals_transformers(tmp_path, family, case):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    (tmp_path / "config.json").write_text(json.dumps(CASES[case] | dict(model_type=family)))
    expected = AutoConfig.from_pretrained(tmp_path)
    found = report_of("config", tmp_path)["config"]
    assert found["windows"] == windows_of(expected)
    for field in PLAIN_FIELDS:
        assert found[field] == getattr(expected, field), field
    assert found["rms_norm_eps"] == pytest.approx(expected.rms_norm_eps, rel=1e-7, abs=0)
    assert found["dtype"] == str(expected.dtype or torch.bfloat16).removeprefix("torch.")
    stops = expected.eos_token_id or []
    stops = [stops] if isinstance(stops, int) else stops
    assert found["eos_token_ids"] == [stop for stop in stops if stop < expected.vocab_size]

    # Only a built model shows which keys have an effect.
    expected.num_hidden_layers = 1
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(expected).model
    attention, mlp = model.layers[0].self_attn, model.layers[0].mlp
    assert found["head_dim"] == attention.head_dim
    assert found["attention_bias"] == (attention.o_proj.bias is not None)
    assert found["mlp_bias"] == (mlp.up_proj.bias is not None)

    rope = found["rope"]
    assert rope["rotary_dim"] == 2 * len(model.rotary_emb.inv_freq)
    assert rope["attention_factor"] == pytest.approx(model.rotary_emb.attention_scaling, rel=1e-12)
    for key, value in expected.rope_parameters.items():
        assert key == "type" or value is None or rope[key] == value, key
    if rope["rope_type"] in ("default", "llama3"):
        assert found["max_position_embeddings"] == expected.max_position_embeddings


@pytest.mark.parametrize("family", ["gemma3_text", "phi3", "olmo2", "olmo3", "qwen3_next"])
def test_absent_sizes_are_those_of_transformers(tmp_path, family):
    from transformers import AutoConfig

    (tmp_path / "config.json").write_text(json.dumps(dict(model_type=family)))
    expected = AutoConfig.from_pretrained(tmp_path)
    found = report_of("config", tmp_path)["config"]
    assert found["windows"] == windows_of(expected)
    for field in [*PLAIN_FIELDS[1:], "max_position_embeddings"]:
        assert found[field] == getattr(expected, field), field


def test_generation_config_equals_what_transformers_saved(tmp_path):
    from transformers import GenerationConfig

    values = dict(temperature=0.625, top_k=20, top_p=0.75, min_p=0.125, repetition_penalty=1.25)
    values |= dict(presence_penalty=1.5, frequency_penalty=-0.5, max_new_tokens=2048)
    GenerationConfig(do_sample=True, eos_token_id=[9, 4], **values).save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "qwen3"}')
    assert report_of("config", tmp_path)["generation"] == values | dict(eos_token_ids=[9, 4])
