"""Writes AWQ's and GPTQ's layouts, whose tools are no longer maintained."""

import shutil

import numpy as np

from support.model_files import edit_json, edit_tensors


def pack(codes, bits, order=None):
    """Neighbours along the last axis share a word. `order` says which of them each place has."""
    grouped = codes.reshape(*codes.shape[:-1], -1, 32 // bits).astype(np.uint32)
    grouped = grouped[..., order] if order else grouped
    shifts = np.arange(0, 32, bits, dtype=np.uint32)
    return np.ascontiguousarray((grouped << shifts).sum(-1, dtype=np.uint32).view(np.int32))


def _layer(weight, config, rng):
    bits, (rows, columns) = config["bits"], weight.shape
    size = config["group_size"] if config["group_size"] > 0 else columns
    groups = np.arange(columns) // size
    if config.get("desc_act"):
        # Layers with the same input have the same order.
        groups = np.random.default_rng(columns).permutation(groups)
    shape = (groups.max() + 1, rows)
    scales = (weight.std() * rng.uniform(4, 6, shape) / 2**bits).astype(np.float16)
    zeros = 2 ** (bits - 1) + rng.integers(-2, 3, shape)
    by_gptqmodel = "meta" in config
    if by_gptqmodel:
        zeros[0, ::5] = 0
    codes = np.clip(np.rint(weight.T / scales[groups]) + zeros[groups], 0, 2**bits - 1)
    real = ((codes - zeros[groups]) * scales[groups].astype(np.float32)).T
    if config["quant_method"] == "awq":
        order = [0, 2, 4, 6, 1, 3, 5, 7]
        return real, dict(
            qweight=pack(codes, 4, order), qzeros=pack(zeros, 4, order), scales=scales
        )
    less = config.get("checkpoint_format") != "gptq_v2"
    packed = dict(qweight=pack(codes.T, bits).T, qzeros=pack(zeros - less, bits), scales=scales)
    if by_gptqmodel:
        packed["qzeros"] = pack(zeros, bits) - pack(np.ones_like(zeros), bits)
    return real, packed | dict(g_idx=groups.astype(np.int32))


def write_packed(base, folder, plain_folder, config):
    """`plain_folder` gets the same values in FP32."""
    import torch

    rng = np.random.default_rng(0)
    for each in (folder, plain_folder):
        shutil.copytree(base, each)
    with (
        edit_tensors(folder / "model.safetensors") as packed,
        edit_tensors(plain_folder / "model.safetensors") as plain,
    ):
        for name in [name for name in plain if name.endswith("_proj.weight")]:
            real, tensors = _layer(packed.pop(name).float().numpy(), config, rng)
            plain[name] = torch.tensor(real, dtype=torch.float32).contiguous()
            module = name.removesuffix("weight")
            packed |= {
                module + key: torch.tensor(value).contiguous() for key, value in tensors.items()
            }
            if config["quant_method"] == "gptq":
                packed.setdefault(module + "bias", torch.zeros(len(real), dtype=torch.float16))
    with edit_json(folder / "config.json") as settings:
        settings["quantization_config"] = config
