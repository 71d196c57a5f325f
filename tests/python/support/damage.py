"""Ways in which a model's folder gets damaged, and ways in which it gets re-saved harmlessly."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from support.model_files import edit_json, edit_tensors

CONFIG = "config.json"
GENERATION = "generation_config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
SHARD = "model-00002-of-00003.safetensors"
UP = "model.layers.1.mlp.up_proj"
K_SCALE = "model.layers.1.self_attn.k_proj.output_scale"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"

SHARDED = "tiny_qwen3_sharded"
INT8 = "tiny_compressed_int8"
QUARK_FP8 = "tiny_qwen3_quark_fp8"
QUARK_INT8 = "tiny_qwen3_quark_int8"


@dataclass(frozen=True)
class Damage:
    name: str
    # Gets the path of `file` in a copy of the fixture `base`.
    apply: Callable[[Path], object]
    # The message must name this file and hold each of `words`.
    file: str
    words: tuple[str, ...]
    base: str = "tiny_qwen3"

    def check(self, message):
        for word in (self.file, *self.words):
            assert word in message, f"{word!r} is not in {message!r}"


def _set(**values):
    def apply(path):
        with edit_json(path) as config:
            config.update(values)

    return apply


def _quantized(**values):
    return _set(quantization_config=values)


def _write(text, encoding="utf-8"):
    return lambda path: path.write_text(text, encoding=encoding)


def _cut(share):
    return lambda path: os.truncate(path, int(path.stat().st_size * share))


def _overwrite(offset, data):
    def apply(path):
        with open(path, "r+b") as file:
            file.seek(offset if offset >= 0 else path.stat().st_size)
            file.write(data)

    return apply


def _tensors(change):
    def apply(path):
        with edit_tensors(path) as tensors:
            change(tensors)

    return apply


def _drop(name):
    return _tensors(lambda tensors: tensors.pop(name))


def _replace(name, make, source=None):
    return _tensors(lambda tensors: tensors.update({name: make(tensors[source or name].clone())}))


def _poke(name, value):
    return _tensors(lambda tensors: tensors[name].view(-1)[-1:].fill_(value))


def _place(tensor, shard):
    def apply(path):
        with edit_json(path.parent / INDEX) as index:
            index["weight_map"][tensor] = shard

    return apply


def _instead_of(*removed):
    def apply(path):
        for name in removed:
            (path.parent / name).unlink()
        path.write_bytes(b"\0" * 64)

    return apply


def _become(make):
    return lambda path: (path.unlink(), make(path))


def _in_config(**values):
    return lambda path: _set(**values)(path.parent / CONFIG)


NAN = float("nan")
TWO_BITS = dict(
    quant_method="compressed-tensors",
    format="pack-quantized",
    config_groups=dict(group_0=dict(weights=dict(num_bits=2, strategy="group", group_size=128))),
)
DYNAMIC_ROPE = dict(rope_type="dynamic", factor=2)

# fmt: off
DAMAGES = [
    Damage("no config", Path.unlink, CONFIG, ("missing",)),
    Damage("empty config", _write(""), CONFIG, ("not valid JSON",)),
    Damage("cut config", _cut(0.5), CONFIG, ("not valid JSON",)),
    Damage("config is a list", _write("[]"), CONFIG, ("object",)),
    Damage("config is deep", _write("[" * 100_000), CONFIG, ("nested",)),
    Damage("config is UTF-16", _write("{}", "utf-16"), CONFIG, ("UTF-16",)),
    Damage("config is a pipe", _become(os.mkfifo), CONFIG, ("not a regular file",)),
    Damage("no heads", _set(num_attention_heads=0), CONFIG, ("num_attention_heads",)),
    Damage("uneven heads", _set(num_key_value_heads=4), CONFIG, ("num_key_value_heads", "divide")),
    Damage("negative size", _set(hidden_size=-128), CONFIG, ("hidden_size", "-128")),
    Damage("huge size", _set(intermediate_size=2**31 - 1), CONFIG, ("intermediate_size",)),
    Damage("size as text", _set(vocab_size="many"), CONFIG, ("vocab_size", "many")),
    Damage("NaN in config", _set(rms_norm_eps=NAN), CONFIG, ("not valid JSON",)),
    Damage("unknown architecture", _set(model_type="mamba"), CONFIG, ("mamba", "llama", "qwen3")),
    Damage("other activation", _set(hidden_act="gelu"), CONFIG, ("gelu", "silu")),
    Damage("other RoPE", _set(rope_scaling=DYNAMIC_ROPE), CONFIG, ("dynamic", "yarn")),
    Damage("sliding window", _set(layer_types=["sliding_attention"] * 2), CONFIG,
           ("sliding_window",)),
    Damage("AWQ", _quantized(quant_method="awq", version="gemv"), CONFIG, ("AWQ",)),
    Damage("GPTQ", _quantized(quant_method="gptq", bits=3), CONFIG, ("3-bit",)),
    Damage("bitsandbytes", _quantized(quant_method="bitsandbytes"), CONFIG, ("bitsandbytes",)),
    Damage("W2A16", _quantized(**TWO_BITS), CONFIG, ("2-bit",)),
    Damage("NVFP4", _write('{"quantization": {"quant_algo": "NVFP4"}}'), "hf_quant_config.json",
           ("NVFP4",)),
    Damage("impossible top_p", _set(top_p=7), GENERATION, ("top_p", "7")),
    Damage("no weights", Path.unlink, WEIGHTS, ("missing",)),
    Damage("GGUF", _instead_of(WEIGHTS), "model-q8_0.gguf", ("GGUF",)),
    Damage("GGUF alone", _instead_of(WEIGHTS, CONFIG), "model-q8_0.gguf", ("GGUF",)),
    Damage("renamed GGUF", _overwrite(0, b"GGUF\3\0\0\0"), WEIGHTS, ("GGUF",)),
    Damage("pickle", _instead_of(WEIGHTS), "pytorch_model.bin", ("pickle",)),
    Damage("pickle alone", _instead_of(WEIGHTS, CONFIG), "consolidated.00.pth", ("pickle",)),
    Damage("LFS pointer", _write(LFS_POINTER), WEIGHTS, ("Git LFS",)),
    Damage("empty weights", _cut(0), WEIGHTS, ("truncated",)),
    Damage("cut weights", _cut(0.9), WEIGHTS, ("truncated",)),
    Damage("cut header", _cut(1e-5), WEIGHTS, ("truncated",)),
    Damage("trailing bytes", _overwrite(-1, b"\r\n"), WEIGHTS, ("corrupt",)),
    Damage("huge header", _overwrite(0, b"\xff" * 8), WEIGHTS, ("corrupt",)),
    Damage("zeroed header", _overwrite(64, bytes(512)), WEIGHTS, ("corrupt",)),
    Damage("web page", _write("<!doctype html><title>Sign in</title>"), WEIGHTS, ("corrupt",)),
    Damage("broken link", _become(lambda path: path.symlink_to("gone")), WEIGHTS, ("open",)),
    Damage("missing tensor", _drop(f"{UP}.weight"), WEIGHTS, (f"{UP}.weight", "missing")),
    Damage("wrong shape", _replace(f"{UP}.weight", lambda x: x.T.contiguous()), WEIGHTS,
           (UP, "[128, 256]", "[256, 128]")),
    Damage("wrong dtype", _replace(f"{UP}.weight", lambda x: x.double()), WEIGHTS, (UP, "F64")),
    Damage("extra tensor", _replace(f"{UP}.lora_A", lambda x: x, f"{UP}.weight"), WEIGHTS,
           ("lora_A",)),
    Damage("unstated AWQ", _replace(f"{UP}.qweight", lambda x: x.int(), f"{UP}.weight"), WEIGHTS,
           ("AWQ",)),
    Damage("NaN gain", _poke("model.norm.weight", NAN), WEIGHTS, ("model.norm.weight", "NaN")),
    Damage("config of a wider model", _in_config(hidden_size=256), WEIGHTS, (CONFIG, "shape")),
    Damage("config of a shallower model", _in_config(num_hidden_layers=1, layer_types=None),
           WEIGHTS, (CONFIG, "model.layers.1.")),
    Damage("NaN scale", _poke(f"{UP}.weight_scale", NAN), WEIGHTS, ("weight_scale", "NaN"), INT8),
    Damage("negative scale", _poke(f"{UP}.weight_scale", -1), WEIGHTS, ("weight_scale",), INT8),
    Damage("missing scale", _drop(f"{UP}.weight_scale"), WEIGHTS, ("weight_scale",), INT8),
    Damage("short scale", _replace(f"{UP}.weight_scale", lambda x: x[1:]), WEIGHTS,
           ("weight_scale", "shape"), INT8),
    Damage("NaN input scale", _poke(f"{UP}.input_scale", NAN), WEIGHTS, ("input_scale", "NaN"),
           QUARK_FP8),
    Damage("NaN KV scale", _poke(K_SCALE, NAN), WEIGHTS, (K_SCALE, "NaN"), QUARK_FP8),
    Damage("zero point", _poke(f"{UP}.weight_zero_point", 3), WEIGHTS, ("asymmetric",), QUARK_INT8),
    Damage("missing shard", Path.unlink, SHARD, ("missing",), SHARDED),
    Damage("cut shard", _cut(0.5), SHARD, ("truncated",), SHARDED),
    Damage("tensor not in its shard", _place("absent.weight", SHARD), SHARD, ("absent.weight",),
           SHARDED),
    Damage("missing index", Path.unlink, INDEX, ("missing",), SHARDED),
    Damage("cut index", _cut(0.5), INDEX, ("not valid JSON",), SHARDED),
    Damage("index leaves the folder", _place("lm_head.weight", f"../{SHARD}"), INDEX, ("inside",),
           SHARDED),
]
# fmt: on


def _each_json(change):
    def apply(folder):
        for path in folder.glob("*.json"):
            path.write_bytes(change(path.read_bytes()))

    return apply


def _add_stray_files(folder):
    for name in (".DS_Store", f"._{SHARD}", "old.safetensors", "q8.gguf", "pytorch_model.bin"):
        (folder / name).write_bytes(b"\0junk")
    (folder / "checkpoint-500").mkdir()
    (folder / "checkpoint-500" / CONFIG).write_text("{")


def _use_old_spelling(folder):
    with edit_json(folder / CONFIG) as config:
        theta = config.pop("rope_parameters")["rope_theta"]
        config.update(rope_theta=theta, rope_scaling=None, torch_dtype=config.pop("dtype"))
        del config["layer_types"]


def _add_old_buffers(folder):
    import torch

    with edit_tensors(folder / SHARD) as tensors:
        tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(32)


def _store_truncation(folder):
    with edit_json(folder / "tokenizer.json") as tokenizer:
        tokenizer["truncation"] = dict(
            direction="Right", max_length=2, strategy="LongestFirst", stride=0
        )


# Each gets a copy of the SHARDED fixture, which must then work like the original.
RESAVES = {
    "BOM": _each_json(lambda text: b"\xef\xbb\xbf" + text),
    "CRLF": _each_json(lambda text: text.replace(b"\n", b"\r\n")),
    "blank lines": _each_json(lambda text: b"\n" + text + b"\n\n"),
    "stray files": _add_stray_files,
    "old spelling": _use_old_spelling,
    "old buffers": _add_old_buffers,
    "stored truncation": _store_truncation,
}
