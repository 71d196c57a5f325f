"""A checkpoint's arithmetic in PyTorch, with the cache rounded where vLLM rounds it."""

from functools import partial

from support.model_files import dequantized_model, stored_tensors

KV_SCALE_NAMES = ("{}_proj.output_scale", "{}_scale", "{0}_proj.{0}_scale")


def _through_fp8(values, scale):
    import torch

    return (values / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale


def _round_inputs(stored, module_name, group, _module, arguments):
    import torch

    if (scale := stored.get(f"{module_name}.input_scale")) is not None:
        return _through_fp8(arguments[0], scale.float())
    parts = []
    for part in arguments[0].split(group or arguments[0].shape[-1], -1):
        largest = part.abs().amax(-1, keepdim=True)
        if stored[f"{module_name}.weight"].dtype == torch.int8:
            parts.append((part / (largest / 127.5)).round().clamp(-128, 127) * (largest / 127.5))
        else:
            parts.append(_through_fp8(part, largest / 448))
    return torch.cat(parts, -1)


def stated_model(folder, group=None):
    """A Transformers model. `group` is how many inputs share a dynamic scale, if not all."""
    from transformers import AttentionInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    stored = stored_tensors(folder)

    def cached(values, layer, kind):
        for name in KV_SCALE_NAMES:
            scale = stored.get(f"model.layers.{layer}.self_attn.{name.format(kind)}")
            if scale is not None:
                return _through_fp8(values, scale.float())
        return values

    def attend(module, query, key, value, *rest, **options):
        key, value = cached(key, module.layer_idx, "k"), cached(value, module.layer_idx, "v")
        return sdpa_attention_forward(module, query, key, value, *rest, **options)

    AttentionInterface.register("stated_cache", attend)
    model = dequantized_model(folder)
    model.set_attn_implementation("stated_cache")
    for name, module in model.named_modules():
        if name.endswith("_proj"):
            module.register_forward_pre_hook(partial(_round_inputs, stored, name, group))
    return model
