"""`octavo eval` and checkpoint numerics, against Transformers and the quantizers' own loaders."""

import json

import pytest
from support.evaluation import evaluate, run_eval
from support.key_outliers import make_key_outliers
from support.logits import (
    float32_model,
    mean_kl,
    octavo_logits,
    random_tokens,
    text_tokens,
    transformers_logits,
)
from support.model_cache import cached_model
from support.model_files import dequantized_model, edit_json
from support.paths import wikitext
from support.quark_export import CALIBRATION_TEXT
from support.stated_numerics import stated_model

TEXT = "Café prices rose by 3 € 😀.\n\n" + CALIBRATION_TEXT
SHORT = ("--context", 40, "--windows", 2)


@pytest.fixture
def text_file(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(TEXT, encoding="utf-8")
    return path


def test_figures_are_those_of_transformers(tiny_qwen3, tiny_qwen3_quark_fp8, text_file):
    import torch

    flags = ["--context", 70, "--windows", 3, "--baseline", tiny_qwen3, "--dtype", "float32"]
    report = evaluate(tiny_qwen3_quark_fp8, text_file, *flags, "--max-num-batched-tokens", 50)

    windows = torch.tensor(text_tokens(tiny_qwen3, TEXT)[:210]).view(3, 70)
    with torch.no_grad():
        p, q = (
            model(windows).logits[:, :-1].flatten(0, 1).double().log_softmax(-1)
            for model in (float32_model(tiny_qwen3), dequantized_model(tiny_qwen3_quark_fp8))
        )
    base_loss, loss = (-each[range(207), windows[:, 1:].flatten()] for each in (p, q))
    kls = (p.exp() * (p - q)).sum(-1)
    wanted = {
        "tokens": 207,
        "perplexity": loss.mean().exp(),
        "perplexity_stderr": loss.mean().exp() * loss.std() / 207**0.5,
        "baseline_perplexity": base_loss.mean().exp(),
        "kl": kls.mean(),
        "kl_stderr": kls.std() / 207**0.5,
        "kl_p99": kls.quantile(0.99, interpolation="higher"),
        "top1": (p.argmax(-1) == q.argmax(-1)).double().mean(),
    }
    for key, value in wanted.items():
        assert report[key] == pytest.approx(float(value), rel=1e-4), key
    assert report["numerics"] == "octavo"


def assert_follows(folder, model):
    """A value on the edge between two codes may round either way, so logits are not equal."""
    tokens = random_tokens(folder, 60)
    wanted = transformers_logits(model, tokens)
    unrounded = mean_kl(wanted, octavo_logits(folder, tokens, dtype="float32"))
    left = mean_kl(wanted, octavo_logits(folder, tokens, numerics="checkpoint", decode_tokens=9))
    print(f"KL from the stated arithmetic {left:.2e}, and without rounding {unrounded:.2e}")
    assert left < unrounded / 5


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("tiny_qwen3_quark_fp8", None),
        ("tiny_compressed_fp8_static", None),
        ("tiny_compressed_fp8_block", 128),
        ("tiny_fp8_block", 128),
        ("tiny_fp8_tensor", None),
        ("tiny_modelopt", None),
    ],
)
def test_checkpoint_numerics_follow_each_dialect(request, name, group):
    folder = request.getfixturevalue(name)
    assert_follows(folder, stated_model(folder, group))


@pytest.mark.parametrize(
    "name", ["tiny_qwen3_quark_int8", "tiny_compressed_int8", "tiny_compressed_fp8_dynamic"]
)
def test_checkpoint_numerics_lose_what_the_quantizers_own_loader_loses(request, name):
    """Under INT8 a token's largest input lies exactly between two codes, so the last bit of any
    sum changes later roundings: the loader differs from itself that much. The loss is stable."""
    folder = request.getfixturevalue(name)
    tokens = random_tokens(folder, 300)
    unrounded = octavo_logits(folder, tokens, dtype="float32")
    wanted = mean_kl(unrounded, transformers_logits(float32_model(folder), tokens))
    got = mean_kl(unrounded, octavo_logits(folder, tokens, numerics="checkpoint"))
    assert got == pytest.approx(wanted, rel=0.15)


def test_a_misplaced_key_scale_is_warned_of(tiny_qwen3_quark_fp8, text_file):
    result = run_eval(tiny_qwen3_quark_fp8, text_file, *SHORT, "--numerics", "checkpoint")
    assert result.stderr.count("before the key norm") == 1
    assert "checkpoint (FP8 weights per tensor" in result.stdout
    assert "key norm" not in run_eval(tiny_qwen3_quark_fp8, text_file, *SHORT).stderr


def test_max_kl_sets_the_exit_status(tiny_qwen3, text_file):
    flags = [*SHORT, "--baseline", tiny_qwen3, "--quantization", "int8"]
    report = evaluate(tiny_qwen3, text_file, *flags)
    assert run_eval(tiny_qwen3, text_file, *flags, "--max-kl", 1.01 * report["kl"]).returncode == 0
    result = run_eval(tiny_qwen3, text_file, *flags, "--max-kl", 0.99 * report["kl"], "--json")
    assert (result.returncode, json.loads(result.stdout)) == (1, report)
    assert "above --max-kl" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_other_encodings_and_crlf_give_what_the_clean_file_gives(tiny_llama, text_file, encoding):
    clean = evaluate(tiny_llama, text_file, *SHORT)
    text_file.write_text(TEXT, encoding=encoding, newline="\r\n")
    assert evaluate(tiny_llama, text_file, *SHORT) == clean


def test_join_rows_scores_the_rows_of_the_data_set(tiny_llama, text_file):
    joined = evaluate(tiny_llama, text_file, *SHORT, "--join-rows")
    rows = [row if row.strip() else "" for row in TEXT.splitlines(keepends=True)]
    text_file.write_text("\n\n".join(rows), encoding="utf-8")
    assert evaluate(tiny_llama, text_file, *SHORT)["perplexity"] == joined["perplexity"]


def assert_refused(result, cause):
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("saved", "flags", "cause"),
    [
        (b"", [], "text.txt: there is too little text: 0 tokens"),
        (TEXT.encode(), ["--context", 100, "--windows", 50], "too little text for 50 windows"),
        ("Café".encode("latin-1"), [], "text.txt: line 1 cannot be decoded as UTF-8"),
        (b"text", ["--context", 5000], "--context 5000 is more than the 4096 positions"),
    ],
    ids=["empty", "short", "latin-1", "context"],
)
def test_text_that_cannot_be_scored_is_refused(tiny_llama, text_file, saved, flags, cause):
    text_file.write_bytes(saved)
    assert_refused(run_eval(tiny_llama, text_file, *flags), cause)


def test_a_baseline_with_another_vocabulary_is_refused(tiny_llama, copy_model, text_file):
    other = copy_model("tiny_llama")
    with edit_json(other / "tokenizer.json") as tokenizer:
        vocab = tokenizer["model"]["vocab"]
        vocab["a"], vocab["b"] = vocab["b"], vocab["a"]
    assert_refused(run_eval(tiny_llama, text_file, *SHORT, "--baseline", other), "is 'b', not 'a'")
    with edit_json(other / "config.json") as config:
        config["vocab_size"] = 50000
    result = run_eval(tiny_llama, text_file, *SHORT, "--baseline", other)
    assert_refused(result, f"another vocabulary than {tiny_llama}: 50000 tokens, not 49280")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "load"), [("smollm_quark_int8", float32_model), ("smollm_quark_fp8", stated_model)]
)
def test_quarks_exports_lose_what_they_lose_in_transformers(request, smollm, name, load):
    folder = request.getfixturevalue(name)
    flags = ["--context", 512, "--windows", 1, "--baseline", smollm, "--numerics", "checkpoint"]
    report = evaluate(folder, wikitext("test"), *flags)
    tokens = text_tokens(smollm, wikitext("test").read_text(encoding="utf-8")[:5000])[:511]
    base, logits = (transformers_logits(m, tokens) for m in (float32_model(smollm), load(folder)))
    print(f"KL in Transformers {(kl := mean_kl(base, logits)):.5f}")
    assert report["kl"] == pytest.approx(kl, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cache", "outliers", "most"),
    [("int8", False, 0.001), ("fp8", False, 0.010), ("int8", True, 0.010), ("fp8", True, 0.010)],
)
def test_an_8_bit_cache_alone_costs_little(smollm, cache, outliers, most):
    model = smollm
    if outliers:
        # Of the five pairs that were tried, the last one hurts most.
        model = cached_model("smollm-key-outliers", make_key_outliers, smollm, 31, 50)
    flags = ["--windows", 1, "--baseline", smollm, "--dtype", "float32", "--kv-cache-dtype", cache]
    assert 0 < evaluate(model, wikitext("test"), *flags)["kl"] <= most
