"""Reading and editing the files of a model folder."""

import contextlib
import json
from pathlib import Path

from support.tiny import auto_class


@contextlib.contextmanager
def edit_json(path):
    """Yields a JSON file's value, and writes it back."""
    value = json.loads(path.read_text())
    yield value
    path.write_text(json.dumps(value, indent=2))


@contextlib.contextmanager
def edit_tensors(path):
    """Yields a safetensors file's tensors by name, and writes them back."""
    from safetensors.torch import load, save_file

    tensors = load(path.read_bytes())
    yield tensors
    save_file(tensors, path, metadata={"format": "pt"})


def stored_tensors(folder):
    """Every tensor of a checkpoint, as stored."""
    from safetensors.torch import load_file

    files = sorted(Path(folder).glob("model*.safetensors"))
    return {name: tensor for file in files for name, tensor in load_file(file).items()}


def _expand_scale(scale, shape, block_size):
    rows, columns = shape
    if scale.numel() in (1, rows):
        return scale.reshape(-1, 1)
    grid = scale.reshape(-(-rows // block_size), -1)
    return grid.repeat_interleave(block_size, 0).repeat_interleave(block_size, 1)[:rows, :columns]


def dequantized_weights(folder, block_size=128):
    """The FP32 parameters of a checkpoint in any dialect: stored value times scale."""
    tensors = stored_tensors(folder)
    weights = {}
    for name, tensor in tensors.items():
        if not name.endswith((".weight", ".bias", ".A_log", ".dt_bias")):
            continue
        weights[name] = tensor.float()
        if tensor.element_size() == 1:
            scale = tensors.get(name + "_scale", tensors.get(name + "_scale_inv"))
            weights[name] *= _expand_scale(scale.float(), tensor.shape, block_size)
    return weights


def dequantized_model(folder):
    """A plain FP32 Transformers model that holds a checkpoint's dequantized weights."""
    import torch
    from transformers import AutoConfig

    settings = json.loads((Path(folder) / "config.json").read_text())
    settings.pop("quantization_config", None)
    config = AutoConfig.for_model(**settings)
    model, report = (
        auto_class(config)
        ._model_mapping[type(config)]
        .from_pretrained(
            None,
            config=config,
            state_dict=dequantized_weights(folder),
            dtype=torch.float32,
            output_loading_info=True,
        )
    )
    assert not report["missing_keys"] and not report["unexpected_keys"], report
    return model.eval()
