"""Published 4-bit checkpoints, and experts that get 4 bits as they load."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from support.devices import require_opencl
from support.dialects import export_compressed_tensors
from support.logits import (
    float32_model,
    mean_kl,
    octavo_logits,
    random_tokens,
    transformers_logits,
)
from support.model_files import edit_json, edit_tensors
from support.packed_layouts import pack, write_packed
from support.paths import OCTAVO
from support.quantizing import library_model
from support.quark_export import export_quark
from support.server import serve
from support.tiny import make_tiny

AWQ = dict(quant_method="awq", bits=4, group_size=64, zero_point=True, version="GEMM")
GPTQ = dict(quant_method="gptq", bits=4, group_size=32, sym=False, damp_percent=0.1)
LAYOUTS = {
    "awq": AWQ,
    "gptq": GPTQ,
    "gptq by activation": GPTQ | dict(desc_act=True),
    "gptq v2, by channel": GPTQ | dict(checkpoint_format="gptq_v2", group_size=-1),
    "gptq, 8 bits": GPTQ | dict(bits=8),
    "gptq, with zeros that borrow": GPTQ | dict(meta=dict(quantizer=["gptqmodel:2.2.0"])),
    "auto-round": dict(
        quant_method="auto-round", packing_format="auto_round:auto_gptq", bits=4, group_size=32
    ),
}


def run_inspect(folder, *flags):
    command = [OCTAVO, "inspect", folder, "--json", *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def inspect(folder, *flags):
    result = run_inspect(folder, *flags)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def check_values_are_kept(folder, model, dtype="int4"):
    tokens = random_tokens(folder, 40)
    wanted = transformers_logits(model, tokens)
    assert np.abs(octavo_logits(folder, tokens, dtype="float32") - wanted).max() < 5e-4
    assert inspect(folder)["runtime"]["weight_dtype"] == dtype
    # Only the activations, the cache and the head are rounded now.
    assert mean_kl(wanted, octavo_logits(folder, tokens)) < 0.01


@pytest.fixture
def packed(tiny_qwen3, tmp_path):
    def write(config, base=tiny_qwen3):
        write_packed(base, tmp_path / "packed", tmp_path / "plain", config)
        return tmp_path / "packed"

    return write


@pytest.mark.parametrize("layout", LAYOUTS)
def test_awq_and_gptq(packed, tmp_path, layout):
    folder = packed(LAYOUTS[layout])
    check_values_are_kept(
        folder, float32_model(tmp_path / "plain"), f"int{LAYOUTS[layout]['bits']}"
    )


@pytest.mark.parametrize("preset", ["W4A16", "W4A16_ASYM", "W8A16"])
def test_compressed_tensors(tiny_qwen3, tmp_path, preset):
    export_compressed_tensors(tmp_path, tiny_qwen3, preset)
    check_values_are_kept(tmp_path, library_model(tmp_path), "int" + preset[1])


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["int4_wo_32", "uint4_wo_64"])
def test_quark(tiny_qwen3, tmp_path, scheme):
    export_quark(tmp_path, tiny_qwen3, scheme)
    tokens = random_tokens(tmp_path, 40)
    # The library multiplies codes and scales in 16 bits.
    wanted = transformers_logits(library_model(tmp_path), tokens)
    assert mean_kl(wanted, octavo_logits(tmp_path, tokens, dtype="float32")) < 2e-4
    assert inspect(tmp_path)["runtime"]["weight_dtype"] == "int4"


@pytest.mark.parametrize("layout", ["awq", "gptq by activation"])
def test_packed_experts_on_two_ranks_and_a_gpu(packed, tiny_qwen3_moe, layout):
    folder = packed(LAYOUTS[layout] | dict(group_size=32), tiny_qwen3_moe)
    request = dict(prompt=random_tokens(folder, 30), max_tokens=1, prompt_logprobs=0)

    def scores(*flags):
        with serve(folder, *flags) as server:
            found = server.post("/v1/completions", request)["choices"][0]["prompt_logprobs"][1:]
        return np.array([next(iter(each.values()))["logprob"] for each in found])

    exact = scores("--dtype", "float32")
    assert np.abs(scores("--dtype", "float32", "-tp", 2) - exact).max() < 1e-3
    assert np.median(np.abs(scores("-tp", 2) - exact)) < 0.1
    require_opencl()
    assert np.median(np.abs(scores("--device", "opencl") - exact)) < 0.1


@pytest.mark.parametrize(
    ("tensor", "change", "words"),
    [
        ("qweight", lambda each: each[:-1], "has shape"),
        ("qweight", lambda each: each.float(), "must be I32"),
        ("scales", lambda each: each[:-1], "has shape"),
        ("scales", lambda each: each * float("nan"), "NaN"),
        ("qzeros", lambda each: each[:, :-1], "has shape"),
        ("g_idx", lambda each: each - 1, "names the group -1"),
        ("bias", lambda each: each + 1, "has no place"),
    ],
)
def test_a_damaged_tensor_is_named(packed, tensor, change, words):
    folder, name = packed(GPTQ), f"model.layers.1.mlp.up_proj.{tensor}"
    with edit_tensors(folder / "model.safetensors") as tensors:
        tensors[name] = change(tensors[name]).contiguous()
    message = run_inspect(folder).stderr
    assert name in message and words in message


def test_groups_too_small_for_the_kernels_run_in_8_bits_with_a_warning(packed):
    assert "runs in 8 bits" in run_inspect(packed(GPTQ | dict(group_size=16))).stderr


def test_ranks_that_part_the_groups_say_so(packed):
    assert "runs in 8 bits" in run_inspect(packed(LAYOUTS["gptq by activation"]), "-tp", 2).stderr


def test_the_tools_own_file_may_not_state_another_layout(packed):
    folder = packed(GPTQ)
    for layout, status in (("gptq", 0), ("gptq_v2", 1)):
        (folder / "quantize_config.json").write_text(json.dumps({"checkpoint_format": layout}))
        assert run_inspect(folder).returncode == status
    assert "quantize_config.json: 'checkpoint_format'" in run_inspect(folder).stderr


def test_experts_that_are_packed_in_stacks(tmp_path):
    import torch

    plain = make_tiny(tmp_path / "plain", "gemma4-experts")
    stacked = shutil.copytree(plain, tmp_path / "stacked")
    with (
        edit_tensors(plain / "model.safetensors") as real,
        edit_tensors(stacked / "model.safetensors") as stored,
    ):
        for name in [name for name in real if ".experts." in name]:
            groups = stored.pop(name).unflatten(-1, (-1, 32))
            scales = groups.abs().amax(-1, keepdim=True) / 7
            codes = (groups / scales).round()
            real[name] = (codes * scales).flatten(-2)
            stored[name + "_packed"] = torch.tensor(pack(codes.flatten(-2).numpy() + 8, 4))
            stored[name + "_scale"] = scales[..., 0].contiguous()
    with edit_json(stacked / "config.json") as config:
        weights = dict(num_bits=4, type="int", strategy="group", group_size=32)
        config["quantization_config"] = dict(
            quant_method="compressed-tensors",
            format="pack-quantized",
            config_groups=dict(group_0=dict(targets=["Linear"], weights=weights)),
        )
    tokens = random_tokens(plain, 40)
    wanted = transformers_logits(float32_model(plain), tokens)
    assert np.abs(octavo_logits(stacked, tokens, dtype="float32") - wanted).max() < 1e-3

    with edit_tensors(stacked / "model.safetensors") as stored:
        stored[name + "_scale"] = stored[name + "_scale"][:-1].clone()
    assert "has shape" in run_inspect(stacked).stderr


def test_int4_experts_stay_near_and_keep_their_bits_from_disk(tiny_qwen3_moe):
    tokens = random_tokens(tiny_qwen3_moe, 40)
    exact, eight, four = (
        octavo_logits(tiny_qwen3_moe, tokens, **settings)
        for settings in (
            dict(dtype="float32"),
            dict(quantization="int8"),
            dict(quantization="int4-experts"),
        )
    )
    assert mean_kl(exact, eight) < mean_kl(exact, four) < 0.1
    request = dict(prompt=tokens, max_tokens=8, temperature=0, logprobs=2)
    answers = []
    for flags in ([], ["--resident-experts", 3]):
        with serve(tiny_qwen3_moe, "-q", "int4-experts", *flags) as server:
            answers.append(server.post("/v1/completions", request)["choices"])
    assert answers[0] == answers[1]


def test_4_bits_are_offered_with_their_size_and_never_taken_unasked(tmp_path, tiny_qwen3):
    make_tiny(tmp_path, "qwen3_moe")
    with edit_json(tmp_path / "config.json") as config:
        config |= dict(hidden_size=8192, moe_intermediate_size=8192, num_hidden_layers=40)
        config |= dict(num_experts=512, num_local_experts=512)
    flags = ["--load-format", "dummy", "--max-model-len", 64, "--device", "cpu"]
    wide, narrow = (inspect(tmp_path, *flags, "-q", name) for name in ("int8", "int4-experts"))
    assert (wide["runtime"]["weight_dtype"], wide["memory"]["fits"]) == ("int8", False)
    assert wide["memory"]["bytes_with_int4_experts"] == narrow["memory"]["needed_bytes"]
    assert 0.53 < narrow["memory"]["weight_bytes"] / wide["memory"]["weight_bytes"] < 0.54
    shown = subprocess.run(
        [OCTAVO, "inspect", tmp_path, *map(str, flags)], capture_output=True, text=True
    )
    assert "--quantization int4-experts, which needs " in shown.stdout
    assert "has no experts" in run_inspect(tiny_qwen3, "-q", "int4-experts").stderr
