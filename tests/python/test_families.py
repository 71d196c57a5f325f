"""Families with windows, norms after blocks, fused matrices and several residual streams."""

import copy
import json
import re
import shutil

import numpy as np
import pytest
from support.devices import require_opencl
from support.evaluation import evaluate
from support.logits import (
    float32_model,
    mean_kl,
    octavo_logits,
    random_tokens,
    text_tokens,
    transformers_logits,
)
from support.model_cache import cached_model
from support.model_files import edit_json, edit_tensors
from support.quantizing import library_model, quantize, run_quantize
from support.quark_export import CALIBRATION_TEXT
from support.server import serve
from support.tiny import WINDOW, make_tiny

TOLERANCE = 2e-3
NO_WINDOW = {"sliding_window": 4096}
NO_CAP = {"final_logit_softcapping": None}
POST_NORMS = ["post_attention_layernorm", "post_feedforward_layernorm", "q_norm", "k_norm"]
GEMMA = [NO_WINDOW, {"hidden_activation": "silu"}, *POST_NORMS, "pre_feedforward_layernorm"]
GEMMA += [{"rope_parameters.sliding_attention.rope_theta": 1e6}]
GEMMA4 = [
    *GEMMA,
    NO_CAP,
    "v_norm",
    "layer_scalar",
    {"rope_parameters.full_attention.partial_rotary_factor": 1.0},
]
QWEN4 = [
    {"indexer_budget": 4096},
    {"output_gate_type": "silu"},
    "q_layernorm",
    "k_layernorm",
    "hc_norm",
]
QWEN4 += ["block_inject_weight.weight", "input_mix_weight_up.weight"]
# What each family must not do without: other values in the config, modules to skip, and tensors to
# set to 1, or if they are matrices to 0.
MECHANISMS = {
    "gemma3": [
        *GEMMA,
        {"query_pre_attn_scalar": 32},
        {"rope_parameters.full_attention.factor": 1.0},
    ],
    "gemma4": [
        *GEMMA4,
        "embed_tokens_per_layer.weight",
        "per_layer_model_projection.weight",
        "per_layer_projection_norm",
        "post_per_layer_input_norm",
    ],
    "gemma4-experts": [
        *GEMMA4,
        "router.scale",
        "per_expert_scale",
        "pre_feedforward_layernorm_2",
        "post_feedforward_layernorm_1",
        "post_feedforward_layernorm_2",
    ],
    "phi3": [
        NO_WINDOW,
        {"rope_parameters.long_factor": [1 + i / 10 for i in range(12)]},
        {"rope_parameters.attention_factor": 1.0},
    ],
    "olmo2": POST_NORMS,
    "olmo3": [NO_WINDOW, *POST_NORMS, {"rope_parameters.full_attention.factor": 1.0}],
    "mistral-window": [NO_WINDOW, {"sliding_window": WINDOW + 1}],
    "mistral3": [
        {"rope_parameters.llama_4_scaling_beta": 0.0},
        {"rope_parameters.mscale_all_dim": 1.0},
    ],
    "qwen3_next": ["in_proj_ba.weight", "shared_expert_gate.weight", {"norm_topk_prob": False}],
    "qwen4": QWEN4,
    "qwen4_moe": [
        *QWEN4,
        "ngram_embedding.weight",
        "ple.conv1d.weight",
        "norm_key",
        "norm_query",
        "norm_conv",
    ],
}
each_family = pytest.mark.parametrize("family", MECHANISMS)


def folder_of(family):
    return cached_model(f"tiny-{family}", make_tiny, family)


def tokens_for(folder, count=3 * WINDOW):
    """With some end tokens, at which n-grams start again."""
    tokens = random_tokens(folder, count)
    tokens[17::41] = [2] * len(tokens[17::41])
    return tokens


def logprob_error(found, wanted):
    import torch

    found, wanted = (torch.tensor(each).log_softmax(-1) for each in (found, wanted))
    return (found - wanted).abs().max().item()


def without(mechanism, model):
    import torch

    changed = copy.deepcopy(model)
    if isinstance(mechanism, dict):
        config = model.config.to_dict()
        ((path, value),) = mechanism.items()
        *parents, key = path.split(".")
        holder = config.get("text_config", config)
        for parent in parents:
            holder = holder[parent]
        holder[key] = value
        changed = type(model)(type(model.config).from_dict(config)).eval()
        changed.load_state_dict(model.state_dict())
    elif skipped := [name for name, _ in model.named_modules() if name.endswith("." + mechanism)]:
        for name in skipped:
            changed.set_submodule(name, torch.nn.Identity())
    else:
        for name, tensor in changed.state_dict().items():
            if name.endswith("." + mechanism):
                tensor.fill_(1 if tensor.ndim == 1 else 0)
    return changed


@each_family
def test_logprobs_are_those_of_transformers_and_need_every_mechanism(family):
    folder = folder_of(family)
    model, tokens = float32_model(folder), tokens_for(folder)
    wanted = transformers_logits(model, tokens)
    found = octavo_logits(folder, tokens, dtype="float32", decode_tokens=WINDOW)
    print(f"{family}: {logprob_error(found, wanted):.1e}")
    assert wanted.std() > 0.5 and logprob_error(found, wanted) < TOLERANCE
    for mechanism in MECHANISMS[family]:
        lacking = transformers_logits(without(mechanism, model), tokens)
        assert logprob_error(found, lacking) > 5 * TOLERANCE, mechanism


@each_family
def test_the_reference_and_ranks_agree_and_int8_is_near(family):
    folder = folder_of(family)
    tokens = tokens_for(folder, WINDOW + 15)
    wanted = transformers_logits(float32_model(folder), tokens)
    for settings in ({"device": "ref"}, {"ranks": 2}):
        found = octavo_logits(folder, tokens, dtype="float32", decode_tokens=10, **settings)
        assert logprob_error(found, wanted) < TOLERANCE, settings
    assert mean_kl(wanted, octavo_logits(folder, tokens, quantization="int8")) < 0.1


@pytest.mark.slow
@each_family
def test_opencl_agrees(family):
    require_opencl()
    folder = folder_of(family)
    tokens = tokens_for(folder)
    found = octavo_logits(folder, tokens, dtype="float32", decode_tokens=5, device="opencl")
    assert logprob_error(found, transformers_logits(float32_model(folder), tokens)) < TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qwen4_text", "qwen4_moe_text"])
def test_sparse_attention_past_its_real_budget(family, tmp_path):
    make_tiny(tmp_path, family, tokenizer=False, vocab_size=512, indexer_budget=2048)
    model, tokens = float32_model(tmp_path), tokens_for(tmp_path, 2400)
    found = octavo_logits(tmp_path, tokens, dtype="float32", decode_tokens=100)
    assert logprob_error(found, transformers_logits(model, tokens)) < TOLERANCE
    dense = transformers_logits(without({"indexer_budget": 4096}, model), tokens)
    assert logprob_error(found[:2051], dense[:2051]) < TOLERANCE < logprob_error(found, dense) / 5


def test_an_answer_that_passes_longropes_limit_goes_on_as_in_transformers():
    folder = folder_of("phi3")
    model, tokens = float32_model(folder), tokens_for(folder, 2 * WINDOW - 6)
    body = {
        "prompt": tokens,
        "max_tokens": 12,
        "temperature": 0,
        "logprobs": 0,
        "return_token_ids": True,
    }
    with serve(folder, "--dtype", "float32") as server:
        first, again = (server.post("/v1/completions", body)["choices"][0] for _ in range(2))
    assert first == again
    for token, logprob in zip(first["token_ids"], first["logprobs"]["token_logprobs"], strict=True):
        logits = transformers_logits(model, tokens)[-1]
        assert logits.argmax() == token
        assert logprob == pytest.approx(logits[token] - np.logaddexp.reduce(logits), abs=TOLERANCE)
        tokens.append(token)


OLDER_CONFIGS = {
    "gemma3_text": dict(
        layer_types=None,
        sliding_window_pattern=2,
        final_logit_softcapping=8.0,
        rope_theta=500,
        rope_local_base_freq=30,
        rope_scaling=dict(rope_type="linear", factor=4.0),
    ),
    "olmo3": dict(
        rope_theta=5e5,
        rope_scaling=dict(
            rope_type="yarn", factor=4.0, original_max_position_embeddings=32, attention_factor=1.2
        ),
    ),
    "phi3": dict(
        rope_theta=300,
        partial_rotary_factor=0.25,
        rope_scaling=dict(type="su", short_factor=[1.0] * 4, long_factor=[3.0] * 4),
    ),
    "qwen2": dict(
        layer_types=None, use_sliding_window=True, sliding_window=WINDOW, max_window_layers=1
    ),
    "qwen3_moe": dict(use_sliding_window=True, sliding_window=WINDOW),
    "smollm3": dict(layer_types=None, use_sliding_window=True, sliding_window=WINDOW),
}


@pytest.mark.parametrize("family", OLDER_CONFIGS)
def test_older_spellings_of_windows_and_rope(family, tmp_path):
    make_tiny(tmp_path, family, tokenizer=False, vocab_size=512)
    with edit_json(tmp_path / "config.json") as config:
        del config["rope_parameters"]
        config |= OLDER_CONFIGS[family]
    tokens = tokens_for(tmp_path)
    wanted = transformers_logits(float32_model(tmp_path), tokens)
    assert logprob_error(octavo_logits(tmp_path, tokens, dtype="float32"), wanted) < TOLERANCE


def test_an_ngram_table_in_fp8_with_one_scale(tmp_path):
    import torch

    logits = []
    for name in ("fp8", "widened"):
        make_tiny(tmp_path / name, "qwen4_moe_text", tokenizer=False, vocab_size=512)
        with edit_tensors(tmp_path / name / "model.safetensors") as tensors:
            shards = [key for key in tensors if ".shard_" in key]
            for key in shards:
                codes = (tensors[key] * 64).to(torch.float8_e4m3fn)
                tensors[key] = codes if name == "fp8" else codes.float() / 64
            if name == "fp8":
                tensors[re.sub(r"shard_.*", "weight_scale", shards[0])] = torch.tensor([1 / 64])
        logits.append(octavo_logits(tmp_path / name, tokens_for(tmp_path / name), dtype="float32"))
    assert np.array_equal(*logits)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "flags"),
    [
        *(
            (each, ("--scheme", "int8"))
            for each in ("gemma3", "gemma4", "phi3", "olmo3", "mistral3", "qwen4")
        ),
        *((each, ("--scheme", "fp8-kv")) for each in ("gemma3", "phi3", "olmo2")),
        *((each, ("--scheme", "fp8-dynamic")) for each in ("gemma3", "qwen4_moe")),
        ("olmo3", ("--scheme", "fp8-block")),
        ("qwen3_next", ("--scheme", "int8", "--format", "quark", "--exclude", "*.experts.*")),
        ("gemma4-experts", ("--scheme", "int8", "--exclude", "*.experts.*")),
    ],
)
def test_an_export_loads_in_transformers_and_its_table_is_true(family, flags, tmp_path):
    base, out = folder_of(family), tmp_path / "out"
    (tmp_path / "a.jsonl").write_text((json.dumps({"text": CALIBRATION_TEXT[:700]}) + "\n") * 4)
    (tmp_path / "a.txt").write_text(CALIBRATION_TEXT[:700])
    samples = ("--calibration", tmp_path / "a.jsonl", "--samples", 1, "--sample-tokens", 90)
    report = quantize(base, out, *flags, *samples)
    found = evaluate(out, tmp_path / "a.txt", "--context", 90, "--windows", 1, "--baseline", base)
    assert report["octavo_numerics"]["kl"] == pytest.approx(found["kl"], rel=1e-6)

    tokens = text_tokens(base, CALIBRATION_TEXT)[:89]
    original, loaded = (
        transformers_logits(each, tokens) for each in (float32_model(base), library_model(out))
    )
    assert mean_kl(original, loaded) < 2 * report["checkpoint_numerics"]["kl"] < 0.5
    code = re.search(r"```python\n(.*?)```", (out / "README.md").read_text(), re.DOTALL)[1]
    exec(code, {"MODEL": out})


@pytest.fixture
def one_sample(tmp_path):
    (tmp_path / "a.txt").write_text(CALIBRATION_TEXT)
    return ("--calibration", tmp_path / "a.txt", "--samples", 1, "--sample-tokens", 32)


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["quark", "compressed-tensors"])
def test_a_tower_under_its_published_names_stays_unquantized(tmp_path, one_sample, dialect):
    base = shutil.copytree(folder_of("gemma3"), tmp_path / "base")
    with edit_tensors(base / "model.safetensors") as tensors:
        for name in [name for name in tensors if name.startswith("vision_tower.")]:
            tensors[name.replace(".", ".vision_model.", 1)] = tensors.pop(name)
        assert any(".vision_model.encoder" in name for name in tensors)
    quantize(base, tmp_path / "out", "--format", dialect, *one_sample)
    towers = [
        load.model.vision_tower for load in (float32_model(base), library_model(tmp_path / "out"))
    ]
    assert str(towers[0]) == str(towers[1])


def test_the_card_promises_nothing_that_transformers_cannot_do(tmp_path, one_sample):
    refused = run_quantize(folder_of("qwen4"), tmp_path / "a", "--scheme", "fp8-kv", *one_sample)
    assert refused.returncode == 1 and "attention is sparse" in refused.stderr
    cases = {
        "olmo3": (("--scheme", "fp8-block", "--format", "quark"), "whole blocks"),
        "gemma4-experts": (("--target-kl", 0.5), "leaves these experts out"),
    }
    for family, (flags, words) in cases.items():
        quantize(folder_of(family), tmp_path / family, *flags, *one_sample)
        card = (tmp_path / family / "README.md").read_text()
        assert words in card and "```python" not in card


def test_static_scales_under_transformers_names_are_read(tmp_path):
    import torch

    base = shutil.copytree(folder_of("mistral3"), tmp_path / "base")
    with edit_tensors(base / "model.safetensors") as tensors:
        for name in [name for name in tensors if re.match(r"language_model.*proj\.weight", name)]:
            scale = tensors[name].abs().max() / 448
            tensors[name] = (tensors[name] / scale).to(torch.float8_e4m3fn)
            tensors[name + "_scale_inv"] = scale
            tensors[name.replace(".weight", ".activation_scale")] = torch.tensor(0.05)
    with edit_json(base / "config.json") as config:
        config["quantization_config"] = dict(
            quant_method="fp8",
            activation_scheme="static",
            weight_block_size=None,
            modules_to_not_convert=["model.vision_tower", "model.multi_modal_projector", "lm_head"],
        )
    tokens = tokens_for(base)
    found = octavo_logits(base, tokens, dtype="float32")
    assert logprob_error(found, transformers_logits(library_model(base), tokens)) < TOLERANCE


@pytest.mark.slow
def test_the_card_says_that_excluding_experts_does_not_help_transformers(tmp_path, one_sample):
    flags = ("--scheme", "int8", "--exclude", "*.experts.*", *one_sample)
    quantize(folder_of("qwen3_next"), tmp_path / "out", *flags)
    assert "not in Transformers" in (tmp_path / "out/README.md").read_text()
    with pytest.raises(RuntimeError, match="conversion of the weights"):
        library_model(tmp_path / "out")
