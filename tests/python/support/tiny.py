"""Seeded random checkpoints whose logits show implementation bugs."""

import copy
import shutil
import zlib
from pathlib import Path

import pytest

SMOLLM_135M = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
_MORE_FILES = {
    SMOLLM3: [
        "chat_template.jinja",
        "model.safetensors.index.json",
        "model-00001-of-00002.safetensors",
        "model-00002-of-00002.safetensors",
    ]
}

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
_EXPERTS = dict(num_experts=8, num_experts_per_tok=3, moe_intermediate_size=96)
# More value heads than key heads, and sizes that split among four ranks.
_HYBRID = _COMMON | dict(
    hidden_size=128,
    num_hidden_layers=4,
    num_attention_heads=8,
    head_dim=64,
    linear_num_key_heads=4,
    linear_num_value_heads=8,
    linear_key_head_dim=32,
    linear_value_head_dim=64,
    max_position_embeddings=32768,
    rope_parameters=dict(
        rope_type="default",
        rope_theta=1e7,
        partial_rotary_factor=0.25,
        mrope_section=[3, 3, 2],
        mrope_interleaved=True,
    ),
)
_LLAMA_SIZES = _COMMON | dict(hidden_size=128, num_attention_heads=4, intermediate_size=256)
_GRANITE = _LLAMA_SIZES | dict(
    embedding_multiplier=3.0, residual_multiplier=0.7, attention_multiplier=0.3, logits_scaling=1.5
)
WINDOW = 50
_BY_LAYER_TYPE = _LLAMA_SIZES | dict(
    num_hidden_layers=3,
    sliding_window=WINDOW,
    layer_types=["sliding_attention"] * 2 + ["full_attention"],
)
_YARN = dict(rope_type="yarn", rope_theta=1e4, factor=8.0, original_max_position_embeddings=32)
_GEMMA = _BY_LAYER_TYPE | dict(head_dim=32)
_GEMMA4 = _GEMMA | dict(
    final_logit_softcapping=8.0,
    global_head_dim=64,
    rope_parameters=None,
    hidden_size_per_layer_input=0,
)
# With many heads, no two blocks tie at a score of zero, which Transformers would settle by chance.
_QWEN4 = _HYBRID | dict(
    hidden_size=128,
    num_hidden_layers=2,
    num_attention_heads=4,
    full_attention_interval=2,
    hc_lowrank=24,
    indexer_n_heads=32,
    indexer_head_dim=16,
    indexer_budget=WINDOW // 4 * 4,
    output_gate_type="sigmoid",
)
_VISION = dict(
    depth=1,
    hidden_size=32,
    intermediate_size=64,
    num_heads=2,
    out_hidden_size=128,
    num_position_embeddings=16,
)
FAMILIES = {
    "llama": _COMMON
    | dict(hidden_size=96, head_dim=64, intermediate_size=224, attention_bias=True, mlp_bias=True),
    "mistral": _COMMON | dict(hidden_size=96, head_dim=64, intermediate_size=224),
    "qwen2": _COMMON | dict(hidden_size=192, intermediate_size=320),
    "qwen3": _COMMON | dict(hidden_size=128, head_dim=64, intermediate_size=256),
    "qwen3_moe": _COMMON | _EXPERTS | dict(hidden_size=128, head_dim=64, norm_topk_prob=True),
    "smollm3": _LLAMA_SIZES | dict(num_hidden_layers=3, no_rope_layers=[1, 0, 1], pad_token_id=0),
    "granite": _GRANITE | dict(attention_bias=True, mlp_bias=True),
    "granitemoe": _GRANITE | dict(intermediate_size=96, num_local_experts=8, num_experts_per_tok=3),
    "qwen3_5": _HYBRID | dict(intermediate_size=256, linear_num_key_heads=2),
    "qwen3_5_moe": _HYBRID | _EXPERTS | dict(shared_expert_intermediate_size=384),
    "gemma3": _GEMMA
    | dict(
        query_pre_attn_scalar=20,
        rope_parameters=dict(
            sliding_attention=dict(rope_type="default", rope_theta=100.0),
            full_attention=dict(rope_type="linear", rope_theta=1e4, factor=8.0),
        ),
    ),
    "gemma4": _GEMMA4
    | dict(
        num_hidden_layers=4,
        layer_types=["sliding_attention", "full_attention"] * 2,
        num_kv_shared_layers=2,
        use_double_wide_mlp=True,
        hidden_size_per_layer_input=16,
        vocab_size_per_layer_input=49280,
    ),
    "gemma4-experts": _GEMMA4
    | dict(
        attention_k_eq_v=True,
        num_global_key_value_heads=1,
        enable_moe_block=True,
        num_experts=8,
        top_k_experts=3,
        moe_intermediate_size=64,
    ),
    "phi3": _LLAMA_SIZES
    | dict(
        sliding_window=WINDOW,
        pad_token_id=0,
        original_max_position_embeddings=2 * WINDOW,
        rope_parameters=dict(
            rope_type="longrope",
            rope_theta=1e4,
            partial_rotary_factor=0.75,
            short_factor=[1 + i / 10 for i in range(12)],
            long_factor=[1.0 + i for i in range(12)],
        ),
    ),
    "olmo2": _LLAMA_SIZES,
    "olmo3": _BY_LAYER_TYPE
    | dict(
        rope_parameters=dict(
            sliding_attention=dict(rope_type="default", rope_theta=1e4), full_attention=_YARN
        )
    ),
    "mistral-window": _LLAMA_SIZES | dict(sliding_window=WINDOW),
    "mistral3": _LLAMA_SIZES
    | dict(
        model_type="ministral3",
        head_dim=32,
        max_position_embeddings=256,
        rope_parameters=_YARN | dict(mscale=1.0, mscale_all_dim=0.5, llama_4_scaling_beta=0.3),
    ),
    "qwen3_next": _HYBRID
    | _EXPERTS
    | dict(
        shared_expert_intermediate_size=128,
        intermediate_size=256,
        mlp_only_layers=[1],
        rope_parameters=dict(rope_type="default", rope_theta=1e7, partial_rotary_factor=0.25),
    ),
    "qwen4": _QWEN4 | dict(intermediate_size=256),
    "qwen4_moe": _QWEN4
    | _EXPERTS
    | dict(
        shared_expert_intermediate_size=128,
        ple_layer_ids=[1],
        ple_embed_dim=64,
        heads_per_ngram=2,
        ngram_vocab_size_base=200,
        split_ngram_parts=4,
    ),
}
_OFFSET_NORMS = ("qwen3_5", "qwen3_next", "qwen4", "gemma3")
_TOWER = dict(hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2)
_TOWERS = dict.fromkeys(["qwen3_5", "qwen3_5_moe", "qwen4", "qwen4_moe"], _VISION) | {
    "gemma3": _TOWER | dict(image_size=28, patch_size=14),
    "gemma4": _TOWER | dict(num_key_value_heads=2, head_dim=16, position_embedding_size=16),
    "mistral3": _TOWER | dict(model_type="pixtral", head_dim=16, image_size=28),
}


def smollm_snapshot(model=SMOLLM_135M):
    """A model's folder in the Hugging Face cache. Skips the test if it cannot be had."""
    from huggingface_hub import hf_hub_download

    # By name, since a mirror may not list a repository's files.
    names = ["config", "generation_config", "special_tokens_map", "tokenizer", "tokenizer_config"]
    try:
        for name in names:
            hf_hub_download(model, f"{name}.json")
        for name in _MORE_FILES.get(model, ["model.safetensors"]):
            path = hf_hub_download(model, name)
        return Path(path).parent
    except OSError as error:
        pytest.skip(f"needs a download of {model}: {error}")


def copy_tokenizer(source, folder):
    # Copied, since loading and saving it would drop the Digits pre-tokenizer.
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(Path(source) / name, Path(folder) / name)


def _draw(name, shape, offset_norms):
    """Values for one tensor, seeded by its name and exactly representable in BF16."""
    import torch

    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    values = torch.empty(shape)
    if name.endswith(("A_log", "dt_bias")):
        # Slow decay, so that the state lasts.
        values.uniform_(-3, 0, generator=generator)
    elif name.endswith("bias"):
        values.normal_(0, 0.5, generator=generator)
    elif len(shape) == 1:
        values.uniform_(0.5, 1.5, generator=generator)
        if offset_norms and "linear_attn" not in name and "visual" not in name:
            values -= 1
    else:
        gain = 2 if name.endswith(("embed_tokens.weight", "lm_head.weight")) else 1
        values.normal_(0, gain * shape[-1] ** -0.5, generator=generator)
    return values.bfloat16()


def auto_class(config):
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    return AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM


def _config(family, overrides):
    from transformers import AutoConfig

    settings = dict(tie_word_embeddings=False) | copy.deepcopy(
        FAMILIES[family.removesuffix("_text")] | overrides
    )
    model_type = family.removesuffix("-window").replace("-experts", "_text")
    if model_type not in _TOWERS:
        return AutoConfig.for_model(model_type, **settings)
    tied = settings.get("tie_word_embeddings", False)
    return AutoConfig.for_model(
        model_type,
        text_config=settings,
        vision_config=dict(_TOWERS[model_type]),
        tie_word_embeddings=tied,
    )


def make_tiny(
    folder,
    family,
    dtype="float32",
    max_shard_size="5GB",
    tokenizer=True,
    stacked=False,
    **overrides,
):
    """Writes a model of one of FAMILIES, with `overrides` in its config, and returns its folder.

    `dtype` is a torch dtype or its name. With `tokenizer=False` nothing needs a download.
    `stacked` stores a layer's experts in two tensors. A multimodal family has a vision tower,
    unless "_text" is added to its name.
    """
    import torch

    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
    config = _config(family, overrides)
    # Those have buffers that are saved.
    with torch.device("cpu" if family.startswith(("qwen4", "gemma4")) else "meta"):
        model = auto_class(config).from_config(config, dtype=dtype)
    scalars = [each for each in model.named_buffers() if each[0].endswith("layer_scalar")]
    weights = {
        name: _draw(name, meta.shape, family.startswith(_OFFSET_NORMS)).to(dtype)
        for name, meta in [*model.named_parameters(), *scalars]
    }
    model.load_state_dict(weights, strict=False, assign=True)
    model.tie_weights()
    model.save_pretrained(folder, max_shard_size=max_shard_size, save_original_format=not stacked)
    if tokenizer:
        copy_tokenizer(smollm_snapshot(), folder)
    return Path(folder)
