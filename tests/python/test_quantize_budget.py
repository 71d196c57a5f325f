"""`quantize` to a size or a KL, its card and page, and going on after an interruption."""

import hashlib
import json
import re
import shlex
import signal
import subprocess
import time

import numpy as np
import pytest
from support.evaluation import evaluate
from support.logits import octavo_logits, random_tokens, transformers_logits
from support.paths import OCTAVO
from support.quantizing import files_of, library_model, quantize, quantize_command, run_quantize
from support.quark_export import CALIBRATION_TEXT
from support.tiny import make_tiny


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "a.jsonl").write_text((json.dumps({"text": CALIBRATION_TEXT[:700]}) + "\n") * 4)
    return ("--calibration", tmp_path / "a.jsonl", "--samples", 1, "--sample-tokens", 90)


def small_model(folder, family="qwen3", **sizes):
    make_tiny(folder, family, "bfloat16", **sizes)
    return folder


def least_size(model, out, flags):
    refused = run_quantize(model, out, *flags, "--max-size", 1)
    assert refused.returncode == 1 and not out.parent.exists()
    return int(re.search(r"The nearest is --max-size (\d+)m\.", refused.stderr)[1]) * 10**6


def size_of(folder):
    return sum(map(len, files_of(folder).values()))


def test_larger_budgets_lose_less_and_each_is_kept(tmp_path, flags):
    model = small_model(tmp_path / "model", hidden_size=384, intermediate_size=1024)
    (tmp_path / "a.txt").write_text(CALIBRATION_TEXT[:700])
    least = least_size(model, tmp_path / "none/out", flags)
    kls, forms = [], set()
    for size in (least, least + 10**6, least + 3 * 10**6):
        out = tmp_path / str(size)
        report = quantize(model, out, *flags, "--max-size", size)
        assert size - 1.2e6 < size_of(out) <= size
        kls.append(report["checkpoint_numerics"]["kl"])
        forms |= {group["form"] for group in report["groups"]}
        for numerics in ("checkpoint", "octavo"):
            scored = ("--context", 90, "--windows", 1, "--baseline", model, "--numerics", numerics)
            found = evaluate(out, tmp_path / "a.txt", *scored)["kl"]
            assert found == pytest.approx(report[f"{numerics}_numerics"]["kl"], rel=1e-6)

        tokens = random_tokens(out, 30)
        loaded = transformers_logits(library_model(out), tokens)
        assert np.abs(octavo_logits(out, tokens, dtype="float32") - loaded).max() < 5e-4
    assert kls[0] > kls[1] > kls[2]
    assert {"4 bits in groups of 32", "8 bits", "unquantized"} <= forms


@pytest.mark.parametrize("family", ["qwen3_5_moe", "granitemoe", "gemma4", "phi3"])
def test_a_target_is_met_in_each_kind_of_model(tmp_path, flags, family):
    model, out = small_model(tmp_path / "model", family), tmp_path / "out"
    report = quantize(model, out, *flags, "--target-kl", 0.1)
    assert max(report[f"{each}_numerics"]["kl"] for each in ("checkpoint", "octavo")) <= 0.1
    assert any("bits" in group["form"] for group in report["groups"])
    (tmp_path / "a.txt").write_text(CALIBRATION_TEXT[:700])
    found = evaluate(out, tmp_path / "a.txt", "--context", 90, "--windows", 1, "--baseline", model)
    assert found["kl"] == pytest.approx(report["octavo_numerics"]["kl"], rel=1e-6)

    # The config alone says how much memory each group takes.
    shown = subprocess.run([OCTAVO, "inspect", out, "--json"], capture_output=True, check=True)
    grouped = sum(group["bytes"] for group in report["groups"])
    config = json.loads(shown.stdout)
    head = config["config"]["vocab_size"] * (config["config"]["hidden_size"] + 4)
    assert grouped <= config["memory"]["weight_bytes"] - head < 1.3 * grouped + 1e5


def test_a_looser_target_gives_no_larger_checkpoint(tmp_path, flags):
    model = small_model(tmp_path / "model", "qwen3_5_moe")
    sizes = [
        quantize(model, tmp_path / str(target), *flags, "--target-kl", target)["quantized_bytes"]
        for target in (0.01, 0.03, 0.07)
    ]
    assert sizes == sorted(sizes, reverse=True)


def test_a_target_out_of_reach_names_the_least_and_keeps_the_work(tiny_qwen3, tmp_path, flags):
    refused = run_quantize(tiny_qwen3, tmp_path / "out", *flags, "--target-kl", 1e-7)
    least = float(re.search(r"costs ([\d.e-]+\d)\.", refused.stderr)[1])
    again = run_quantize(tiny_qwen3, tmp_path / "out", *flags, "--target-kl", 1.1 * least)
    assert again.returncode == 0 and "Going on from an earlier run" in again.stderr
    assert not list(tmp_path.glob(".octavo-*"))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("--max-size 1G --scheme int8", "only one of"),
        ("--max-size 1G --target-kl 0.1", "only one of"),
        ("--target-kl 0.1 --format quark", "compressed-tensors"),
        ("--target-kl 0", "above 0"),
    ],
)
def test_flags_that_exclude_each_other(tiny_qwen3, tmp_path, given, words):
    refused = run_quantize(tiny_qwen3, tmp_path / "out", *given.split())
    assert refused.returncode == 2 and words in refused.stderr


@pytest.mark.parametrize(("family", "scheme"), [("qwen3", "int8"), ("qwen3_moe", "fp8-dynamic")])
def test_the_usual_scheme_loads_and_its_card_repeats_it(request, tmp_path, flags, family, scheme):
    model, out = request.getfixturevalue(f"tiny_{family}"), tmp_path / "first"
    assert quantize(model, out, *flags)["scheme"] == scheme
    card = (out / "README.md").read_text()
    assert hashlib.sha256(flags[1].read_bytes()).hexdigest() in card and str(tmp_path) not in card
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], {"MODEL": out})

    (tmp_path / model.name).symlink_to(model)
    command = shlex.split(re.search(r"^ +octavo (quantize .*)", card, re.M)[1])
    subprocess.run([OCTAVO, *command], cwd=tmp_path, check=True, capture_output=True)
    assert files_of(tmp_path / "out") == files_of(out)


def stop_halfway(command, out, number):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(out.parent.glob(".octavo-*/scratch/layers")):
            time.sleep(0.002)
        process.send_signal(number)
        assert process.wait() == -number and not out.exists()
        return process.stderr.read()


@pytest.mark.parametrize(
    ("recipe", "number"),
    [
        ("--scheme fp8-kv --calibration TEXT", signal.SIGKILL),
        ("--max-size 1G --calibration TEXT", signal.SIGKILL),
        ("--scheme int8", signal.SIGTERM),
    ],
)
def test_stopped_halfway_and_run_again_it_writes_the_same_bytes(tmp_path, recipe, number):
    model = small_model(tmp_path / "model", num_hidden_layers=12)
    (tmp_path / "a.txt").write_text(CALIBRATION_TEXT * 6)
    flags = [
        *recipe.replace("TEXT", str(tmp_path / "a.txt")).split(),
        "--samples",
        4,
        "--sample-tokens",
        48,
    ]
    quantize(model, tmp_path / "whole", *flags)
    out = tmp_path / "out"
    said = stop_halfway(quantize_command(model, out, *flags), out, number)
    assert number == signal.SIGKILL or "The next run goes on from" in said
    again = run_quantize(model, out, *flags)
    assert int(re.search(r"after (\d+) of 12 layers", again.stderr)[1]) < 12
    assert files_of(out) == files_of(tmp_path / "whole")
    assert not list(tmp_path.glob(".octavo-*"))


def test_work_is_not_taken_over_by_another_job_or_through_a_link(tmp_path, flags):
    model, out = small_model(tmp_path / "model", num_hidden_layers=12), tmp_path / "out"
    stop_halfway(quantize_command(model, out, *flags), out, signal.SIGKILL)
    (hidden,) = tmp_path.glob(".octavo-*")
    (model / "model.safetensors").touch()
    again = run_quantize(model, out, *flags)
    assert again.returncode == 0 and "Going on" not in again.stderr

    hidden.symlink_to(model)
    before = files_of(model)
    assert "is in the way" in run_quantize(model, out, *flags, "--force").stderr
    assert files_of(model) == before


def test_the_page_has_both_models_and_shows_text_as_text(tiny_qwen3, tmp_path):
    (tmp_path / "a.txt").write_text("<script>alert(1)</script>\n<b>x</b> " * 60)
    flags = ("--calibration", tmp_path / "a.txt", "--samples", 1, "--sample-tokens", 200)
    quantize(
        tiny_qwen3, tmp_path / "out", *flags, "--target-kl", 0.5, "--html", tmp_path / "out/a.html"
    )
    page = (tmp_path / "out/a.html").read_text()
    for taken in ("new", "new/README.md"):
        refused = run_quantize(tiny_qwen3, tmp_path / "new", *flags, "--html", tmp_path / taken)
        assert "may need that name" in refused.stderr and not (tmp_path / "new").exists()
    for part in (
        "KL against size",
        "output error",
        "disagree most",
        "Decode, tokens/s",
        "Prefill is",
    ):
        assert part in page
    assert tiny_qwen3.name in re.search("<h1>(.*)</h1>", page)[1]
    assert "fails only gates that original fails too" in page
    assert "<code>octavo serve</code>" in page and "↵" in page and "\\x0a" not in page
    assert "script" in page and "<script" not in page
    assert "script" not in (tmp_path / "out/README.md").read_text()
