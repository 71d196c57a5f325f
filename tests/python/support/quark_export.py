"""Real 8-bit exports by AMD Quark."""

import contextlib
import tempfile

from support.tiny import auto_class, copy_tokenizer

# Prose, numbers, code and a chat, so that static scales see the usual outliers.
CALIBRATION_TEXT = """<|im_start|>system
You are a helpful assistant.<|im_end|>
<|im_start|>user
Why does the river flood in spring, and what can the town do about it?<|im_end|>
<|im_start|>assistant
Snow that fell on the hills all winter melts within a few weeks, while the ground is still frozen
and cannot take the water. The town could raise its banks, or leave the meadows upstream empty so
that they fill first.<|im_end|>
The old bridge was finished in 1874, after eleven years of work. It is 212 metres long and rests on
seven arches of grey sandstone. In 1931 a barge struck the third pier, and for two summers people
crossed by ferry. "We never minded," wrote the schoolteacher, "since the ferryman knew all the
news." Today about 4,500 cars use it each day.

def mean(values):
    if not values:
        raise ValueError("no values")
    return sum(values) / len(values)

Bread needs only flour, water, salt and time. Mix them in the evening, fold the dough twice, and
bake it the next morning at 230 degrees until the crust is dark. Le pain est meilleur le lendemain.
"""


def _recipe(scheme, config):
    from quark.torch import LLMTemplate
    from quark.torch.quantization.config.config import Int8PerChannelSpec, QConfig, QLayerConfig

    exclude = ["lm_head"]
    if hasattr(config, "vision_config"):
        exclude += ["*mlp.gate", "*shared_expert_gate", "*visual*"]
    if scheme == "fp8":
        template = LLMTemplate.get(config.model_type)
        return template.get_config("fp8", kv_cache_scheme="fp8", exclude_layers=exclude)
    if "int4" in scheme:
        return LLMTemplate.get(config.model_type).get_config(scheme, exclude_layers=exclude)
    # Quark's built-in "int8" is per tensor and static, and these specs default to asymmetric
    # weights. Axis 1 of an activation is the token.
    weight = Int8PerChannelSpec(ch_axis=0, symmetric=True, is_dynamic=False)
    inputs = Int8PerChannelSpec(ch_axis=1, symmetric=True, is_dynamic=True)
    layer = QLayerConfig(
        weight=weight.to_quantization_spec(), input_tensors=inputs.to_quantization_spec()
    )
    return QConfig(global_quant_config=layer, exclude=exclude)


def export_quark(folder, base, scheme):
    """Quantizes the model in `base` to "fp8" (static, with an FP8 KV cache), "int8" or 4 bits."""
    import torch
    from quark.torch import ModelQuantizer, export_safetensors
    from quark.torch.utils.llm import preprocess_for_quantization
    from tokenizers import Tokenizer
    from torch.utils.data import DataLoader
    from transformers import AutoConfig

    tokens = Tokenizer.from_file(str(base / "tokenizer.json")).encode(CALIBRATION_TEXT).ids
    config = AutoConfig.from_pretrained(base)
    model = auto_class(config).from_pretrained(base, dtype=torch.bfloat16).eval()
    # Splits stacked experts into linear layers.
    preprocess_for_quantization(model)
    # Quark writes logs into the working directory.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), torch.no_grad():
        quantizer = ModelQuantizer(_recipe(scheme, config))
        model = quantizer.quantize_model(model, DataLoader(torch.tensor([tokens])))
        export_safetensors(quantizer.freeze(model), folder)
    copy_tokenizer(base, folder)
