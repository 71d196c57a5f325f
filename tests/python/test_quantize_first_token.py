"""`octavo quantize` on a model with massive activations at the first position."""

import json

import pytest
from support.evaluation import evaluate
from support.logits import float32_model, mean_kl, text_tokens, transformers_logits
from support.model_cache import cached_model
from support.model_files import stored_tensors
from support.quantizing import library_model, make_spike_model, quantize, run_quantize
from support.quark_export import CALIBRATION_TEXT

# Each is one token.
WORDS = (
    " red green blue black white north south east west iron gold salt milk bread horse bird fish"
    " king queen moon"
)


@pytest.fixture
def spiky():
    return cached_model("tiny-llama-spike", make_spike_model)


@pytest.fixture
def small(tmp_path):
    (tmp_path / "text.txt").write_text(CALIBRATION_TEXT * 2)
    text = ("--calibration", tmp_path / "text.txt")
    return (*text, "--samples", 4, "--sample-tokens", 40, "--threads", 1)


def in_16_bits(folder):
    return {
        name.removesuffix(".weight")
        for name, tensor in stored_tensors(folder).items()
        if name.endswith("_proj.weight") and tensor.element_size() == 2
    }


@pytest.mark.parametrize("scheme", ["int8", "fp8", "fp8-block"])
def test_the_layers_that_make_and_cancel_a_spike_stay_in_16_bits(spiky, scheme, small, tmp_path):
    out = tmp_path / "out"
    report = quantize(spiky, out, "--scheme", scheme, "--format", "quark", *small)
    (tmp_path / "words.txt").write_text(WORDS.replace(" ", " of ").removeprefix(" of") + " of")
    flags = ("--context", 2, "--windows", 20, "--numerics", "checkpoint", "--baseline", spiky)
    assert evaluate(out, tmp_path / "words.txt", *flags)["kl"] < 0.3
    assert report["first_token"]["kl_in_8_bits"] > 1

    kept = in_16_bits(out)
    assert {name.split(".")[2] for name in kept} == {"0", "3"}
    assert set(report["first_token"]["in_16_bits"]) == kept
    config = json.loads((out / "config.json").read_text())
    assert set(config["quantization_config"]["exclude"]) == kept | {"lm_head"}
    assert all(name in (out / "README.md").read_text() for name in kept)


def test_the_table_is_of_the_files_with_their_16_bit_layers(spiky, tmp_path):
    (tmp_path / "a.jsonl").write_text((json.dumps({"text": CALIBRATION_TEXT[:700]}) + "\n") * 4)
    (tmp_path / "a.txt").write_text(CALIBRATION_TEXT[:700])
    flags = ("--calibration", tmp_path / "a.jsonl", "--samples", 1, "--sample-tokens", 100)
    report = quantize(spiky, tmp_path / "out", "--scheme", "fp8-kv", *flags)
    assert report["first_token"]["in_16_bits"]
    tensors = stored_tensors(tmp_path / "out").values()
    assert report["quantized_bytes"] == sum(tensor.nbytes for tensor in tensors)
    flags = ("--context", 100, "--windows", 1, "--baseline", spiky, "--numerics", "checkpoint")
    wanted = evaluate(tmp_path / "out", tmp_path / "a.txt", *flags)["kl"]
    assert report["checkpoint_numerics"]["kl"] == pytest.approx(wanted, rel=1e-6)


def test_a_first_token_that_stays_far_off_is_reported(spiky, small, tmp_path):
    """This model's spike follows a value that goes through the cache, which stays in FP8."""
    result = run_quantize(spiky, tmp_path / "out", "--scheme", "fp8-kv", *small)
    assert result.returncode == 0 and "first token is still far off" in result.stderr


def test_a_model_without_a_spike_does_not_grow(tiny_qwen3, small, tmp_path):
    report = quantize(tiny_qwen3, tmp_path / "out", "--scheme", "int8", *small)
    assert report["first_token"]["tokens"] == 32 and not in_16_bits(tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize("format_name", ["quark", "compressed-tensors"])
def test_the_first_token_is_right_in_transformers(spiky, format_name, small, tmp_path):
    quantize(spiky, tmp_path / "out", "--scheme", "int8", "--format", format_name, *small)
    models = (float32_model(spiky), library_model(tmp_path / "out"))
    kls = [
        mean_kl(*(transformers_logits(model, [token]) for model in models))
        for token in text_tokens(spiky, WORDS)
    ]
    assert sum(kls) / len(kls) < 0.3
