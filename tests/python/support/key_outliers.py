"""Gives a Llama model the large key channels that trained Qwen3 models have."""

import json
import shutil

from support.model_files import edit_tensors


def make_key_outliers(folder, base, pair, factor):
    """One RoPE pair of each key head is `factor` times larger, and the queries' as much smaller."""
    shutil.copytree(base, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    head_dim = config["hidden_size"] // config["num_attention_heads"]
    with edit_tensors(folder / "model.safetensors") as tensors:
        for name in tensors:
            if name.endswith(("k_proj.weight", "q_proj.weight")):
                # In FP32, so that the function stays the same.
                tensors[name] = tensors[name].float()
                halves = tensors[name].view(-1, head_dim // 2, config["hidden_size"])
                halves[:, pair] *= factor if "k_proj" in name else 1 / factor
