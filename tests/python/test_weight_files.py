"""Folders as people have them: saved twice over, broken off, or not a whole model."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from support.checkpoint_tool import refusal_of, report_of
from support.logits import octavo_logits, random_tokens
from support.model_files import edit_json, edit_tensors
from support.paths import OCTAVO
from support.tiny import make_tiny

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"


def octavo(*arguments):
    command = [OCTAVO, *arguments, "--threads", "1"]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def logits(folder, **settings):
    return octavo_logits(folder, random_tokens(folder, 12), dtype="float32", **settings)


def small(folder, family, **settings):
    return make_tiny(folder, family, tokenizer=False, vocab_size=64, **settings)


@pytest.mark.parametrize("command", ["run", "serve", "eval", "quantize", "bench", "inspect"])
def test_a_download_that_broke_off_is_named_by_every_command(copy_model, tmp_path, command):
    folder = copy_model("tiny_qwen3")
    size = (folder / SINGLE).stat().st_size
    with open(folder / SINGLE, "r+b") as file:
        file.truncate(size - size // 10)
        file.truncate(size)
    (tmp_path / "text").write_text("Some words. " * 100)
    flags = dict(
        run=["Hello", "--max-tokens", "2"],
        # Were the model to load, this server would never end.
        serve=["--port", "0"],
        eval=["--text", tmp_path / "text", "--context", "16", "--windows", "1"],
        quantize=["-o", tmp_path / "out", "--scheme", "int8", "--samples", "2"],
        bench=["--prompt-tokens", "16", "--output-tokens", "2", "--repeats", "1"],
    )
    line = [OCTAVO, command, folder, *flags.get(command, []), "--threads", "1"]
    result = subprocess.run(
        line, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=60
    )
    assert result.returncode == 1
    assert f"{SINGLE}: tensor 'model.embed_tokens.weight' is damaged" in result.stderr
    assert not (tmp_path / "out").exists()


def write_index(folder, weight_map):
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))


def test_an_index_adds_files_to_the_single_one(copy_model, tiny_qwen3):
    from safetensors.torch import save_file

    folder = copy_model("tiny_qwen3")
    with edit_tensors(folder / SINGLE) as tensors:
        save_file({"lm_head.weight": tensors.pop("lm_head.weight")}, folder / "head.safetensors")
    write_index(folder, dict.fromkeys(tensors, SINGLE) | {"lm_head.weight": "head.safetensors"})
    assert report_of("load", folder) == report_of("load", tiny_qwen3)


def test_two_sets_of_weights_need_a_choice(copy_model, tiny_qwen3, tiny_qwen3_sharded):
    folder = copy_model("tiny_qwen3_sharded")
    shutil.copy(tiny_qwen3 / SINGLE, folder)
    message = refusal_of("load", folder)
    assert f"{SINGLE} and the files of {INDEX}" in message
    choice = json.dumps({"transformers_weights": SINGLE})
    assert choice in message and octavo("inspect", folder, "--hf-overrides", choice).returncode == 0

    def tensors(model):
        return report_of("load", model)["tensors"]

    assert tensors(tiny_qwen3) != tensors(tiny_qwen3_sharded)
    for name, meant in [(SINGLE, tiny_qwen3), (INDEX, tiny_qwen3_sharded), ("../a", None)]:
        with edit_json(folder / "config.json") as config:
            config["transformers_weights"] = name
        if meant:
            assert tensors(folder) == tensors(meant)
        else:
            assert "'transformers_weights'" in refusal_of("load", folder)


def test_an_index_whose_files_are_gone_is_a_leftover(copy_model, tiny_qwen3, tiny_qwen3_sharded):
    folder = copy_model("tiny_qwen3")
    shutil.copy(tiny_qwen3_sharded / INDEX, folder)
    assert report_of("load", folder) == report_of("load", tiny_qwen3)


@pytest.mark.parametrize("weights", ["adapter_model.safetensors", "adapter_model.bin"])
@pytest.mark.parametrize("with_config", [False, True])
def test_a_lora_adapter_is_called_one(tmp_path, weights, with_config):
    for name in ("adapter_config.json", weights):
        (tmp_path / name).write_text("{}")
    if with_config:
        (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    message = refusal_of("load", tmp_path)
    assert "LoRA adapter" in message and "--lora-modules" in message


@pytest.mark.parametrize(
    ("left", "advice"),
    [
        ("none", "--tokenizer"),
        ("vocab.json", "AutoTokenizer"),
        ("tokenizer.model", "SentencePiece"),
    ],
)
def test_a_folder_without_a_tokenizer_says_what_to_do(copy_model, tiny_qwen3, left, advice):
    folder = copy_model("tiny_qwen3")
    (folder / "tokenizer.json").rename(folder / left)
    result = octavo("inspect", folder)
    assert result.returncode == 1 and advice in result.stderr
    assert octavo("inspect", folder, "--tokenizer", tiny_qwen3).returncode == 0


@pytest.mark.parametrize(
    "text", ["model.language_model.", "model.", "model." + "language_model." * 3]
)
def test_a_vision_tower_inside_the_language_model_is_skipped(tmp_path, text):
    wanted = logits(small(tmp_path, "qwen3_5"))
    with edit_tensors(tmp_path / SINGLE) as tensors:
        for name in list(tensors):
            moved = name.replace("model.language_model.", text)
            moved = moved.replace("model.visual.", "model.language_model.visual.")
            tensors[moved] = tensors.pop(name)
        assert any(name.startswith("model.language_model.visual.") for name in tensors)
    assert np.array_equal(logits(tmp_path), wanted)


def fp8_by_transformers(name, stack, block):
    from transformers import FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    config = FineGrainedFP8Config(weight_block_size=block)
    tensors = Fp8Quantize(SimpleNamespace(quantization_config=config)).convert({name: [stack]})
    scales = tensors[f"{name}_scale_inv"]
    for axis in (1, 2):
        scales = scales.repeat_interleave(stack.shape[axis] // scales.shape[axis], axis)
    return tensors, tensors[name].float() * scales


def int8_by_rows(name, stack, _):
    import torch

    scales = stack.abs().amax(-1, keepdim=True) / 127
    codes = (stack / scales).round().to(torch.int8)
    zeros = torch.zeros(stack.shape[:2], dtype=torch.int8)
    tensors = {name: codes, f"{name}_weight_scale": scales, f"{name}_weight_zero_point": zeros}
    return tensors, codes * scales


def fp8_by_stack(name, stack, _):
    import torch

    scale = stack.abs().max() / 448
    codes = (stack / scale).to(torch.float8_e4m3fn)
    tensors = {name: codes, f"{name}.weight_scale": scale, f"{name}.input_scale": scale * 9}
    return tensors, codes.float() * scale


@pytest.mark.parametrize(
    ("quantize", "block"),
    [
        (fp8_by_transformers, [32, 32]),
        # The middle one of three blocks holds rows of both gate and up.
        (fp8_by_transformers, [64, 32]),
        (fp8_by_transformers, None),
        (int8_by_rows, None),
        (fp8_by_stack, None),
    ],
)
def test_stacked_8_bit_experts_have_their_dequantized_values(tmp_path, quantize, block):
    plain = small(tmp_path / "plain", "qwen3_moe", stacked=True)
    original = logits(plain)
    narrow = shutil.copytree(plain, tmp_path / "narrow")
    with edit_tensors(plain / SINGLE) as wide, edit_tensors(narrow / SINGLE) as stored:
        for name in [name for name in wide if ".experts." in name]:
            tensors, wide[name] = quantize(name, wide[name], block)
            stored.update(tensors)
    with edit_json(narrow / "config.json") as config:
        config["quantization_config"] = dict(quant_method="fp8", weight_block_size=block)
    wanted = logits(plain)
    assert np.abs(original - wanted).max() > 1e-3
    assert np.abs(logits(narrow) - wanted).max() < 1e-4
    # As served by default, in int8.
    served = octavo_logits(narrow, random_tokens(narrow, 12))
    assert np.median(np.abs(served - wanted)) < 0.05 * wanted.std()
