"""Seeded random checkpoints whose logits show implementation bugs."""

import shutil
import zlib
from pathlib import Path

import pytest

SMOLLM_135M = "HuggingFaceTB/SmolLM2-135M-Instruct"

# 128 embedding rows have no token. Heads are untied: tied random models loop when greedy.
_COMMON = dict(
    vocab_size=49280,
    num_hidden_layers=2,
    num_attention_heads=6,
    num_key_value_heads=2,
    max_position_embeddings=4096,
    eos_token_id=2,
    rope_parameters=dict(rope_type="default", rope_theta=1e6),
)
FAMILIES = {
    "llama": _COMMON
    | dict(hidden_size=96, head_dim=64, intermediate_size=224, attention_bias=True, mlp_bias=True),
    "qwen2": _COMMON | dict(hidden_size=192, intermediate_size=320),
    "qwen3": _COMMON | dict(hidden_size=128, head_dim=64, intermediate_size=256),
}


def smollm_snapshot():
    """SmolLM2's folder in the Hugging Face cache. Skips the test if it cannot be had."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(SMOLLM_135M, allow_patterns=["*.json", "*.safetensors"]))
    except OSError as error:
        pytest.skip(f"needs a download of {SMOLLM_135M}: {error}")


def copy_tokenizer(source, folder):
    # Copied, since loading and saving it would drop the Digits pre-tokenizer.
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(Path(source) / name, Path(folder) / name)


def _draw(name, shape):
    """Values for one tensor, seeded by its name and exactly representable in BF16."""
    import torch

    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    values = torch.empty(shape)
    if name.endswith("bias"):
        values.normal_(0, 0.5, generator=generator)
    elif len(shape) == 1:
        values.uniform_(0.5, 1.5, generator=generator)
    else:
        gain = 2 if name.endswith(("embed_tokens.weight", "lm_head.weight")) else 1
        values.normal_(0, gain * shape[-1] ** -0.5, generator=generator)
    return values.bfloat16()


def make_tiny(folder, family, dtype="float32", max_shard_size="5GB", tokenizer=True, **overrides):
    """Writes a model of one of FAMILIES, with `overrides` in its config, and returns its folder.

    `dtype` is a torch dtype or its name. With `tokenizer=False` nothing needs a download.
    """
    import copy

    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
    config = AutoConfig.for_model(family, **copy.deepcopy(FAMILIES[family] | overrides))
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=dtype)
    weights = {name: _draw(name, meta.shape).to(dtype) for name, meta in model.named_parameters()}
    model.load_state_dict(weights, strict=False, assign=True)
    model.tie_weights()
    model.save_pretrained(folder, max_shard_size=max_shard_size)
    if tokenizer:
        copy_tokenizer(smollm_snapshot(), folder)
    return Path(folder)
