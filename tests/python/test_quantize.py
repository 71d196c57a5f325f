"""What `octavo quantize` writes, against Transformers, Quark and compressed-tensors."""

import json
import os
import subprocess
import time

import pytest
from support.evaluation import evaluate, run_eval
from support.logits import float32_model, mean_kl, text_tokens, transformers_logits
from support.model_cache import cached_model
from support.model_files import dequantized_model, edit_tensors, stored_tensors
from support.paths import wikitext
from support.quantizing import library_model, make_outlier_model, quantize, quantize_command
from support.quark_export import CALIBRATION_TEXT
from support.tiny import make_tiny

SCHEMES = ("int8", "fp8", "fp8-kv", "fp8-dynamic", "fp8-block")


def outlier_model(family):
    return cached_model(f"tiny-{family}-outliers", make_outlier_model, family)


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(CALIBRATION_TEXT * 2)
    return path


def small(text):
    return ("--calibration", text, "--samples", 4, "--sample-tokens", 40, "--threads", 1)


def check_library_agrees(base, folder, text_file, context):
    tokens = text_tokens(base, text_file.read_text()[: 20 * context])[: context - 1]
    wanted = mean_kl(
        *(transformers_logits(m, tokens) for m in (float32_model(base), library_model(folder)))
    )
    flags = ("--numerics", "checkpoint", "--kv-cache-dtype", "float16", "--baseline", base)
    found = evaluate(folder, text_file, "--context", context, "--windows", 1, *flags)["kl"]
    print(f"KL {wanted:.5f} in the library and {found:.5f} in Octavo")
    assert wanted == pytest.approx(found, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("format_name", ["quark", "compressed-tensors"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_libraries_load_it_and_lose_as_much(scheme, format_name, text, tmp_path):
    base = outlier_model("llama" if scheme == "int8" else "qwen3")
    flags = ("--scheme", scheme, "--format", format_name, "--exclude", "*.1.mlp.down_proj")
    quantize(base, tmp_path / "out", *flags, *small(text))
    check_library_agrees(base, tmp_path / "out", text, 250)


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3"])
def test_smoothing_removes_outliers_and_keeps_the_function(family, text, tmp_path):
    base = outlier_model(family)
    report = quantize(base, tmp_path / "out", "--scheme", "int8", *small(text))
    plain, smoothed, _ = report["trials"]
    assert not plain["kept"] and smoothed["kl"] < plain["kl"] / 10

    tokens = text_tokens(base, CALIBRATION_TEXT)[-60:]
    models = (float32_model(base), dequantized_model(tmp_path / "out"))
    assert mean_kl(*(transformers_logits(model, tokens) for model in models)) < smoothed["kl"]


def test_the_best_candidate_is_written_and_the_table_is_evals(tiny_qwen2, tmp_path):
    """One window, four times over, so that the held-out sample is known."""
    line = json.dumps({"text": CALIBRATION_TEXT[:700]}) + "\n"
    (tmp_path / "text.jsonl").write_text(line * 4)
    (tmp_path / "text.txt").write_text(CALIBRATION_TEXT[:700])
    out = tmp_path / "out"
    for scheme in SCHEMES:
        flags = ("--calibration", tmp_path / "text.jsonl", "--samples", 1, "--sample-tokens", 100)
        report = quantize(tiny_qwen2, out, "--scheme", scheme, "--force", *flags)
        (kept,) = [trial for trial in report["trials"] if trial["kept"]]
        assert kept["kl"] == min(trial["kl"] for trial in report["trials"])
        for numerics in ("checkpoint", "octavo"):
            flags = ("--context", 100, "--windows", 1, "--baseline", tiny_qwen2)
            wanted = evaluate(out, tmp_path / "text.txt", "--numerics", numerics, *flags)
            for key, value in report[f"{numerics}_numerics"].items():
                assert value == pytest.approx(wanted[key], rel=1e-6), (scheme, numerics, key)
            assert f"{wanted['kl']:.4f}" in (out / "README.md").read_text()


def test_a_step_that_does_not_help_is_left_out(text, tmp_path):
    """With every weight already on an FP8 code, no step can lose less than plain rounding."""
    import torch

    base = make_tiny(tmp_path / "base", "qwen3", "bfloat16")
    with edit_tensors(base / "model.safetensors") as tensors:
        for name in [name for name in tensors if name.endswith("_proj.weight")]:
            codes = (tensors[name] * 1024).clamp(-448, 448).to(torch.float8_e4m3fn).bfloat16()
            codes[:, 0] = 448
            tensors[name] = codes / 1024
    report = quantize(base, tmp_path / "out", "--scheme", "fp8-dynamic", *small(text))
    assert [trial["kept"] for trial in report["trials"]] == [True, False]
    assert sorted(path.name for path in (tmp_path / "out").glob("*.safetensors")) == [
        "model.safetensors"
    ]
    written = dict(dequantized_model(tmp_path / "out").named_parameters())
    assert all(written[name].equal(tensor.float()) for name, tensor in tensors.items())


def test_key_scales_cover_the_keys_as_they_are_cached(text, tmp_path):
    import torch

    base = make_tiny(tmp_path / "base", "qwen3", "bfloat16")
    with edit_tensors(base / "model.safetensors") as tensors:
        for layer in range(2):
            tensors[f"model.layers.{layer}.self_attn.k_norm.weight"] *= 32
            tensors[f"model.layers.{layer}.self_attn.q_norm.weight"] /= 32
    quantize(base, tmp_path / "out", "--scheme", "fp8-kv", *small(text))

    stored = stored_tensors(tmp_path / "out")
    tokens = torch.tensor([text_tokens(base, CALIBRATION_TEXT)[:40]])
    cache = dequantized_model(tmp_path / "out")(tokens).past_key_values
    for layer, cached in enumerate(cache.layers):
        at = f"model.layers.{layer}.self_attn."
        for part, values in (("k", cached.keys), ("v", cached.values)):
            assert 100 < values.abs().max() / stored[f"{at}{part}_proj.output_scale"] < 470
        for scale in ("weight_scale", "input_scale"):
            assert len({stored[f"{at}{part}_proj.{scale}"].item() for part in "qkv"}) == 1


def test_its_own_key_scales_are_not_taken_for_quarks(tiny_qwen3, text, tmp_path):
    out = tmp_path / "out"
    quantize(tiny_qwen3, out, "--scheme", "fp8-kv", "--format", "quark", *small(text))
    flags = ("--context", 40, "--windows", 1, "--numerics", "checkpoint")
    result = run_eval(out, text, *flags)
    assert result.returncode == 0 and "key norm" not in result.stderr

    config = json.loads((out / "config.json").read_text())
    del config["quantization_config"]["key_scales_cover_cache"]
    (out / "config.json").write_text(json.dumps(config))
    assert "key norm" in run_eval(out, text, *flags).stderr


def test_linear_layers_halve_and_excluded_ones_keep_their_bytes(text, tmp_path):
    base = outlier_model("llama")
    flags = ("--scheme", "int8", "--exclude", "*.0.self_attn.k_proj", "--exclude", "lm_head")
    report = quantize(base, tmp_path / "out", *flags, *small(text))
    before, after = stored_tensors(base), stored_tensors(tmp_path / "out")
    excluded = ["lm_head"] + [f"model.layers.0.self_attn.{part}_proj" for part in "qkv"]
    config = json.loads((tmp_path / "out/config.json").read_text())
    assert config.pop("quantization_config")["exclude"] == excluded
    assert config == json.loads((base / "config.json").read_text())
    for name, tensor in before.items():
        if name.removesuffix(".weight") in [*excluded, "model.embed_tokens"]:
            assert after[name].equal(tensor), name
        elif name.endswith("_proj.weight"):
            assert after[name].nbytes * 2 == tensor.nbytes, name
    assert report["quantized_bytes"] == sum(tensor.nbytes for tensor in after.values())


def peak_anonymous_bytes(command):
    peak_kb = 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            with open(f"/proc/{process.pid}/status") as status:
                peak_kb = max([peak_kb] + [int(x.split()[1]) for x in status if "RssAnon" in x])
            time.sleep(0.005)
    assert process.returncode == 0
    return peak_kb * 1024


@pytest.mark.slow
@pytest.mark.parametrize("own_samples", [False, True])
def test_memory_does_not_grow_with_the_layers(text, tmp_path, own_samples):
    sizes = dict(hidden_size=256, intermediate_size=768, num_attention_heads=4, head_dim=64)
    peaks = []
    for layers in (4, 40):
        folder = tmp_path / f"base-{layers}"
        folder.mkdir()
        config = dict(model_type="llama", vocab_size=256, num_hidden_layers=layers) | sizes
        (folder / "config.json").write_text(json.dumps(config))
        flags = ("--scheme", "int8", "--load-format", "dummy", *small(text)[2 * own_samples :])
        peaks.append(peak_anonymous_bytes(quantize_command(folder, f"{folder}-out", *flags)))
    added_bytes = os.path.getsize(tmp_path / "base-40-out/model.safetensors") * 0.9
    assert peaks[1] - peaks[0] < added_bytes / 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheme", "limits"),
    [("int8", {"checkpoint": 0.008}), ("fp8-kv", {"checkpoint": 0.0352, "octavo": 0.018})],
)
def test_smollm_loses_far_less_than_with_quark(smollm, scheme, limits, tmp_path):
    """The limits are set for eight windows, of which CI has time for the first."""
    flags = ("--calibration", wikitext("valid"), "--samples", 8)
    quantize(smollm, tmp_path / "out", "--scheme", scheme, *flags)
    for numerics, limit in limits.items():
        flags = ("--windows", 1, "--baseline", smollm, "--numerics", numerics)
        assert evaluate(tmp_path / "out", wikitext("test"), *flags)["kl"] < limit
