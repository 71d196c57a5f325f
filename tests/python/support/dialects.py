"""Checkpoints in the 8-bit dialects other than Quark's."""

import json
import shutil

from support.model_files import edit_json, edit_tensors
from support.tiny import copy_tokenizer

FP8_MAX = 448
# Static scales are stated, not calibrated. They are large enough for the tiny models.
INPUT_SCALE = 2**-4


def kv_scales_of(layer):
    """The key's and the value's scale: far from 1, and different in every layer."""
    return 8.0 / (layer + 1), 0.03125 * (layer + 1)


def _weight_range(weight, arguments):
    """The least and greatest value under each of compressed-tensors' scales."""
    import torch

    if arguments.strategy == "tensor":
        return weight.min().reshape(1), weight.max().reshape(1)
    if arguments.strategy == "channel":
        return weight.amin(1, keepdim=True), weight.amax(1, keepdim=True)
    if arguments.strategy == "group":
        groups = weight.unflatten(1, (-1, arguments.group_size))
        return groups.amin(2), groups.amax(2)
    peak = torch.max_pool2d(weight.abs()[None], arguments.block_structure, ceil_mode=True)[0]
    return -peak, peak


def export_compressed_tensors(folder, base, preset):
    """Compresses `base` with one of the library's presets. "FP8" also gets an FP8 KV cache."""
    import torch
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
    from compressed_tensors.quantization.utils import calculate_qparams
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.bfloat16).requires_grad_(False)
    cache = dict(num_bits=8, type="float", strategy="tensor") if preset == "FP8" else None
    config = QuantizationConfig(
        config_groups={preset: ["Linear"]}, ignore=["lm_head"], kv_cache_scheme=cache
    )
    apply_quantization_config(model, config)
    for module in model.modules():
        if hasattr(module, "weight_scale"):
            arguments = module.quantization_scheme.weights
            scale, zero = calculate_qparams(*_weight_range(module.weight, arguments), arguments)
            module.weight_scale.copy_(scale)
            if not arguments.symmetric:
                module.weight_zero_point.copy_(zero)
        if hasattr(module, "input_scale"):
            module.input_scale.fill_(INPUT_SCALE)
        if hasattr(module, "k_scale"):
            key, value = kv_scales_of(module.layer_idx)
            module.k_scale.fill_(key)
            module.v_scale.fill_(value)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    copy_tokenizer(base, folder)


def _linear_weights(tensors):
    return [name for name in tensors if name.endswith("_proj.weight")]


def export_fp8_block(folder, base):
    """The layout of Qwen's own FP8 checkpoints, quantized by Transformers."""
    from types import SimpleNamespace

    from transformers import FineGrainedFP8Config
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    shutil.copytree(base, folder, dirs_exist_ok=True)
    quantize = Fp8Quantize(SimpleNamespace(quantization_config=FineGrainedFP8Config()))
    with edit_tensors(folder / "model.safetensors") as tensors:
        for name in _linear_weights(tensors):
            tensors.update(quantize.convert({name: [tensors[name]]}))
    with edit_json(folder / "config.json") as config:
        config["quantization_config"] = dict(
            quant_method="fp8", activation_scheme="dynamic", fmt="e4m3", weight_block_size=[128] * 2
        )


def _write_static_fp8(folder, base, key_name, value_name):
    import torch

    shutil.copytree(base, folder, dirs_exist_ok=True)
    layers = json.loads((base / "config.json").read_text())["num_hidden_layers"]
    with edit_tensors(folder / "model.safetensors") as tensors:
        for name in _linear_weights(tensors):
            scale = tensors[name].abs().max() / FP8_MAX
            tensors[name] = (tensors[name] / scale).to(torch.float8_e4m3fn)
            tensors[name + "_scale"] = scale
            tensors[name.removesuffix("weight") + "input_scale"] = torch.tensor(INPUT_SCALE)
        for layer in range(layers):
            for name, scale in zip((key_name, value_name), kv_scales_of(layer), strict=True):
                tensors[f"model.layers.{layer}.self_attn.{name}"] = torch.tensor(scale)


def export_fp8_tensor(folder, base):
    """The `fp8` dialect with one scale a tensor, written here in the layout that vLLM loads."""
    _write_static_fp8(folder, base, "k_scale", "v_scale")
    with edit_json(folder / "config.json") as config:
        config["quantization_config"] = dict(
            quant_method="fp8",
            activation_scheme="static",
            ignored_layers=["lm_head"],
            kv_cache_scheme="static",
        )


def export_modelopt(folder, base):
    """ModelOpt's FP8, written here in the layout that vLLM loads."""
    _write_static_fp8(folder, base, "k_proj.k_scale", "v_proj.v_scale")
    quantization = dict(quant_algo="FP8", kv_cache_quant_algo="FP8", exclude_modules=["lm_head"])
    settings = dict(producer=dict(name="modelopt"), quantization=quantization)
    (folder / "hf_quant_config.json").write_text(json.dumps(settings))
