"""Weights as Octavo reads them, against the libraries that wrote them."""

import json
import random
import struct

import numpy as np
import pytest
from support.checkpoint_tool import refusal_of, report_of
from support.dialects import kv_scales_of
from support.model_files import dequantized_weights, edit_json, edit_tensors, stored_tensors
from support.models import dequantized_model, make_tiny


def load(folder, scratch):
    """The tool's report, and each tensor's flat FP32 values."""
    path = scratch / "values.bin"
    report = report_of("load", folder, path)
    ends = np.cumsum([tensor["size"] for tensor in report["tensors"].values()])
    values = np.split(np.fromfile(path, np.float32), ends[:-1])
    path.unlink()
    return report, dict(zip(report["tensors"], values, strict=True))


def assert_equal_values(found, expected):
    assert expected
    for name, tensor in expected.items():
        assert np.array_equal(found[name], tensor.detach().float().flatten().numpy()), name


def by_quark(folder):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    weights = {}
    for name, module in model.named_modules():
        if quantizer := getattr(module, "weight_quantizer", None):
            # With its BF16 scale, Quark would round the product to BF16.
            quantizer.scale = quantizer.scale.float()
            weights[f"{name}.weight"] = quantizer(module.weight.data)
    return weights


def by_compressed_tensors(folder):
    from compressed_tensors.quantization import QuantizationArgs, dequantize

    config = json.loads((folder / "config.json").read_text())["quantization_config"]
    (group,) = config["config_groups"].values()
    arguments = QuantizationArgs(**group["weights"])
    tensors = stored_tensors(folder)
    return {
        name: dequantize(tensor, tensors[f"{name}_scale"].float(), args=arguments)
        for name, tensor in tensors.items()
        if f"{name}_scale" in tensors
    }


def by_transformers(folder):
    import torch
    from transformers import AutoModelForCausalLM

    # Without a GPU, Transformers dequantizes `fp8` as it loads.
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).state_dict()


STATIC_FP8 = "FP8 weights per tensor, static activations, FP8 KV cache"
W8A8 = "INT8 weights per channel, dynamic activations"
BLOCKS = "FP8 weights in 128x128 blocks, dynamic activations"
DYNAMIC_FP8 = "FP8 weights per channel, dynamic activations"
COMPRESSED = "compressed-tensors"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("model", "library", "dialect", "description"),
    [
        ("tiny_llama", by_transformers, "none", "unquantized weights"),
        ("tiny_qwen3_sharded", by_transformers, "none", "unquantized weights"),
        slow("tiny_qwen3_quark_fp8", by_quark, "quark", STATIC_FP8),
        slow("tiny_qwen3_quark_int8", by_quark, "quark", W8A8),
        slow("smollm_quark_fp8", by_quark, "quark", STATIC_FP8),
        slow("smollm_quark_int8", by_quark, "quark", W8A8),
        ("tiny_compressed_int8", by_compressed_tensors, COMPRESSED, W8A8),
        ("tiny_compressed_fp8_dynamic", by_compressed_tensors, COMPRESSED, DYNAMIC_FP8),
        ("tiny_compressed_fp8_static", by_compressed_tensors, COMPRESSED, STATIC_FP8),
        ("tiny_compressed_fp8_block", by_compressed_tensors, COMPRESSED, BLOCKS),
        ("tiny_fp8_block", by_transformers, "fp8", BLOCKS),
        ("tiny_fp8_tensor", dequantized_weights, "fp8", STATIC_FP8),
        ("tiny_modelopt", dequantized_weights, "modelopt", STATIC_FP8),
    ],
)
def test_values_equal_the_librarys(request, tmp_path, model, library, dialect, description):
    folder = request.getfixturevalue(model)
    report, values = load(folder, tmp_path)
    assert report["quantization"] == dict(dialect=dialect, description=description)

    stored = stored_tensors(folder)
    expected = library(folder)
    assert {name for name in stored if name.endswith("_proj.weight")} <= set(expected)
    assert_equal_values(values, expected)
    # This also holds the other tests' reference to the libraries.
    assert_equal_values(values, dict(dequantized_model(folder).named_parameters()))
    assert report["stored_bytes"] == sum(tensor.nbytes for tensor in stored.values())
    for name, tensor in report["tensors"].items():
        if name.endswith("_proj.weight"):
            assert (tensor["dtype"] in ("fp8", "int8")) == (dialect != "none")
            scale = stored.get(name.removesuffix("weight") + "input_scale")
            assert tensor["input_scale"] == (None if scale is None else scale.item())


def test_tied_float16_weights(tmp_path):
    options = dict(dtype="float16", tokenizer=False, vocab_size=300, tie_word_embeddings=True)
    folder = make_tiny(tmp_path / "model", "qwen2", **options)
    report, values = load(folder, tmp_path)
    assert report["tensors"]["model.embed_tokens.weight"]["dtype"] == "float16"
    assert_equal_values(values, stored_tensors(folder))


def expected_kv_scales(before_norm):
    scales = map(kv_scales_of, range(2))
    return [dict(key=[k] * 2, value=[v] * 2, before_norm=before_norm) for k, v in scales]


@pytest.mark.parametrize(
    ("model", "before_norm"),
    [("tiny_compressed_fp8_static", False), ("tiny_fp8_tensor", True), ("tiny_modelopt", False)],
)
def test_kv_scales_differ_by_layer(request, model, before_norm):
    report = report_of("load", request.getfixturevalue(model))
    assert report["kv_scales"] == expected_kv_scales(before_norm)


def test_quarks_kv_scales_differ_by_layer(copy_model):
    folder = copy_model("tiny_qwen3_quark_fp8")
    # Quark itself gives keys and values the same scale, which would hide a swap.
    with edit_tensors(folder / "model.safetensors") as tensors:
        for layer in range(2):
            for part, scale in zip("kv", kv_scales_of(layer), strict=True):
                tensors[f"model.layers.{layer}.self_attn.{part}_proj.output_scale"].fill_(scale)
    assert report_of("load", folder)["kv_scales"] == expected_kv_scales(before_norm=True)


@pytest.mark.parametrize("version", ["0.9", "0.8"])
def test_older_quark_configs_mean_the_same(copy_model, tiny_qwen3_quark_fp8, version):
    folder = copy_model("tiny_qwen3_quark_fp8")
    spec = dict(dtype="fp8_e4m3", qscheme="per_tensor", is_dynamic=False, ch_axis=None)
    spec |= dict(group_size=None, symmetric=None, round_method=None, scale_type=None)
    spec |= dict(observer_cls="PerTensorMinMaxObserver")
    layer = dict(weight=spec, input_tensors=spec, output_tensors=None, bias=None)
    with edit_json(folder / "config.json") as config:
        config["quantization_config"] = dict(
            quant_method="quark",
            global_quant_config=layer,
            layer_quant_config={
                f"*{part}_proj": layer | dict(output_tensors=spec) for part in "kv"
            },
            layer_type_quant_config={},
            algo_config=dict(name="autosmoothquant", model_decoder_layers="model.layers"),
            exclude=["lm_head"],
            export=config["quantization_config"]["export"],
        ) | (dict(version=version) if version == "0.9" else {})
    assert report_of("load", folder) == report_of("load", tiny_qwen3_quark_fp8)


def test_a_layer_left_in_float_needs_no_exclusion(copy_model, tmp_path):
    folder = copy_model("tiny_compressed_int8")
    name = "model.layers.0.mlp.down_proj.weight"
    with edit_tensors(folder / "model.safetensors") as tensors:
        tensors[name] = tensors[name] * tensors.pop(f"{name}_scale")
    report, values = load(folder, tmp_path)
    assert report["tensors"][name]["dtype"] == "bfloat16"
    assert_equal_values(values, {name: tensors[name]})


def test_damage_gets_one_clear_message(damaged_model):
    folder, damage = damaged_model
    message = refusal_of("load", folder)
    damage.check(message)
    assert message.startswith(str(folder))


def test_a_resaved_folder_reads_like_the_clean_one(resaved_model, tiny_qwen3_sharded):
    found, expected = report_of("load", resaved_model), report_of("load", tiny_qwen3_sharded)
    del found["stored_bytes"], expected["stored_bytes"]
    assert found == expected


def test_a_file_in_place_of_the_folder_is_explained(tmp_path):
    for name, words in [("model.gguf", "GGUF"), ("model.safetensors", "model's folder")]:
        (tmp_path / name).touch()
        assert f"{tmp_path / name}: " in (message := refusal_of("load", tmp_path / name))
        assert words in message


DTYPE_BITS = dict(F32=32, BF16=16, I8=8, F8_E4M3=8, F8_E5M2=8, BOOL=8, I64=64, F4=4, F6_E2M3=6)


def random_safetensors(rng):
    """A small file that is valid, or off in one or two ways."""
    entries, size = [], 0
    for index in range(rng.randrange(4)):
        dtype = rng.choice(list(DTYPE_BITS))
        shape = [rng.randrange(5) for _ in range(rng.randrange(3))]
        end = size + int(np.prod(shape)) * DTYPE_BITS[dtype] // 8
        entries.append((f"t{index}", dict(dtype=dtype, shape=shape, data_offsets=[size, end])))
        size = end
    for _, entry in entries:
        begin, end = entry["data_offsets"]
        faults = [
            ("dtype", "F31"),
            ("dtype", None),
            ("shape", [-1]),
            ("shape", [1.0]),
            ("shape", [2**63, 2, 0]),
            ("shape", entry["shape"] + [2]),
            ("data_offsets", [begin + 1, end + 1]),
            ("data_offsets", [0, end - begin]),
            ("data_offsets", [end, begin]),
            ("data_offsets", [begin, end, end]),
            ("comment", "harmless"),
        ]
        if rng.random() < 0.2:
            entry.update([rng.choice(faults)])
    if rng.random() < 0.3:
        entries.append(("__metadata__", rng.choice([{}, None, {"a": "b"}, {"a": 1}, []])))
    rng.shuffle(entries)
    header = json.dumps(dict(entries)).encode() + rng.choice([b"", b"   ", b"\n", b"", b"x"])
    data = rng.randbytes(max(0, size + rng.choice([0] * 10 + [-1, 1])))
    return struct.pack("<Q", len(header)) + header + data


def test_safetensors_are_accepted_and_refused_as_by_the_library(tmp_path):
    import safetensors

    rng = random.Random(1)
    paths = [tmp_path / f"{index}.safetensors" for index in range(1500)]
    for path in paths:
        path.write_bytes(random_safetensors(rng))
    results = report_of("tensors", *paths)
    for path, found in zip(paths, results, strict=True):
        try:
            tensors = safetensors.deserialize(path.read_bytes())
            expected = {name: entry | dict(data=list(entry["data"])) for name, entry in tensors}
        except safetensors.SafetensorError:
            expected = None
        assert found == expected, path.read_bytes()
    assert 300 < results.count(None) < 1200
