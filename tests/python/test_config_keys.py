"""Every key of a config is honoured, cannot change a result, or is refused by name."""

import dataclasses
import inspect
import json
import re
import subprocess

import numpy as np
import pytest
from support.checkpoint_tool import refusal_of, run_tool
from support.logits import float32_model, octavo_logits, random_tokens, transformers_logits
from support.model_files import edit_json
from support.paths import OCTAVO
from support.tiny import FAMILIES, make_tiny

YARN = dict(rope_type="yarn", factor=4.0, original_max_position_embeddings=512)
LLAMA3 = dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0)
FP8_SPEC = dict(dtype="fp8_e4m3", qscheme="per_tensor")


def model(family, **settings):
    return lambda keys: {"config.json": dict(model_type=family, **settings) | keys}


def inside(key, start, around=None):
    """Puts keys into an object of the config, on top of `start`."""
    return lambda keys: (around or model("qwen3"))({key: start | keys})


def generation(keys):
    return model("qwen3")({}) | {"generation_config.json": keys}


def quantization(**start):
    return inside("quantization_config", start)


HYBRID = inside("text_config", {}, model("qwen3_5_moe"))
GEMMA4 = model(
    "gemma4",
    rope_parameters=dict(full_attention={}, sliding_attention={}),
    attention_k_eq_v=True,
    num_kv_shared_layers=1,
    enable_moe_block=True,
)
COMPRESSED = quantization(quant_method="compressed-tensors", config_groups=dict(g=dict(weights={})))
GROUP = inside("g", dict(weights={}), inside("config_groups", {}, COMPRESSED))
QUARK = quantization(quant_method="quark", global_quant_config=dict(weight=FP8_SPEC))
QUARK_LAYER = inside("global_quant_config", dict(weight=FP8_SPEC), QUARK)
INT8_LAYER = dict(weight=dict(dtype="int8", qscheme="per_tensor"))


@dataclasses.dataclass
class Table:
    """For one place in the files, each key with a value that is not its default."""

    files: object
    honoured: dict = dataclasses.field(default_factory=dict)
    harmless: dict = dataclasses.field(default_factory=dict)
    refused: dict = dataclasses.field(default_factory=dict)
    # Left to other limits, or ignored by Transformers too. A warning names them.
    named: dict = dataclasses.field(default_factory=dict)

    def keys(self):
        return {*self.honoured, *self.harmless, *self.refused, *self.named}


# fmt: off
MODEL_TABLES = {
    "llama": Table(
        model("llama"),
        honoured=dict(
            model_type="qwen3", dtype="float16", torch_dtype="float32", vocab_size=99,
            hidden_size=64, intermediate_size=8, num_hidden_layers=3, num_attention_heads=16,
            num_key_value_heads=2, head_dim=8, max_position_embeddings=7, rms_norm_eps=0.5,
            eos_token_id=9, tie_word_embeddings=True, attention_bias=True, mlp_bias=True,
            rope_theta=5, rope_parameters=YARN, rope_scaling=YARN,
            quantization_config=dict(quant_method="fp8")),
        harmless=dict(
            initializer_range=0.5, attention_dropout=0.5, use_cache=False, pad_token_id=3,
            bos_token_id=4, pretraining_tp=2, transformers_version="4.1.0", name_or_path="a/b",
            _name_or_path="a/b", _commit_hash="abc", output_hidden_states=True,
            output_attentions=False, return_dict=True, chunk_size_feed_forward=2, num_labels=1,
            id2label={"0": "a"}, label2id={"a": 0}, problem_type="regression",
            attn_implementation="eager", _attn_implementation="eager",
            experts_implementation="eager"),
        refused=dict(
            architectures=["LlamaForSequenceClassification"], hidden_act="gelu", is_causal=False,
            is_encoder_decoder=True, attention_chunk_size=8, per_layer_config={"0": {}},
            configuration_files=["config.5.0.0.json"], logit_scale=0.5, layer_scale=True,
            llama_4_scaling=dict(beta=0.1)),
        named=dict(partial_rotary_factor=0.5, sliding_window=8, num_experts=4, made_up=1)),
    "qwen2": Table(
        model("qwen2", max_window_layers=32),
        refused=dict(layer_types=["sliding_attention"] * 32),
        named=dict(attention_bias=True)),
    "window": Table(model("qwen3", max_window_layers=0), honoured=dict(use_sliding_window=True)),
    "mistral": Table(model("mistral", sliding_window=None), honoured=dict(sliding_window=8)),
    "qwen3_moe": Table(
        model("qwen3_moe"),
        honoured=dict(
            num_experts=9, num_local_experts=10, num_experts_per_tok=2, moe_intermediate_size=8,
            norm_topk_prob=True, decoder_sparse_step=2, mlp_only_layers=[1]),
        # With experts a window is for every layer or none.
        harmless=dict(output_router_logits=True, router_aux_loss_coef=0.5, max_window_layers=1)),
    "smollm3": Table(
        model("smollm3"), honoured=dict(no_rope_layers=[0] * 36, no_rope_layer_interval=2)),
    "granite": Table(
        model("granite"),
        honoured=dict(
            embedding_multiplier=2, residual_multiplier=2, attention_multiplier=2,
            logits_scaling=2)),
    "hybrid": Table(
        HYBRID,
        honoured=dict(
            linear_num_key_heads=8, linear_num_value_heads=16, linear_key_head_dim=8,
            linear_value_head_dim=8, linear_conv_kernel_dim=2, full_attention_interval=2,
            layer_types=["full_attention"] * 40, shared_expert_intermediate_size=8,
            partial_rotary_factor=0.5),
        refused=dict(output_gate_type="sigmoid", attn_output_gate=False, mlp_only_layers=[1])),
    "multimodal": Table(
        model("qwen3_5"),
        honoured=dict(text_config=dict(vocab_size=9)),
        harmless=dict(
            vision_config=dict(depth=1), image_token_id=1, video_token_id=2,
            vision_start_token_id=3, vision_end_token_id=4)),
    "gemma3": Table(
        model("gemma3"),
        honoured=dict(
            query_pre_attn_scalar=9, sliding_window_pattern=2, final_logit_softcapping=3,
            rope_local_base_freq=5),
        harmless=dict(
            _sliding_window_pattern=2, cache_implementation="hybrid", mm_tokens_per_image=1,
            boi_token_index=1, eoi_token_index=2, image_token_index=3),
        refused=dict(
            hidden_activation="relu", attn_logit_softcapping=50, use_bidirectional_attention=True)),
    "gemma4": Table(
        GEMMA4,
        honoured=dict(
            global_head_dim=8, attention_k_eq_v=False, num_global_key_value_heads=1,
            num_kv_shared_layers=2, use_double_wide_mlp=True, hidden_size_per_layer_input=8,
            vocab_size_per_layer_input=300000, enable_moe_block=False, top_k_experts=2),
        harmless=dict(
            audio_config=dict(a=1), boi_token_id=1, eoi_token_id=2, boa_token_id=3, eoa_token_id=4,
            eoa_token_index=4, audio_token_id=5)),
    "phi3": Table(
        model("phi3"),
        harmless=dict(embd_pdrop=0.5, resid_pdrop=0.5, original_max_position_embeddings=4096),
        refused=dict(lm_head_bias=True, full_attn_mod=2, interpolate_factor=2)),
    "mistral3": Table(
        model("mistral3", text_config={}),
        harmless=dict(
            multimodal_projector_bias=True, projector_hidden_act="relu", spatial_merge_size=3,
            vision_feature_layer=1)),
    "qwen4": Table(
        model("qwen4_moe", ple_layer_ids=[1], eos_token_id=1),
        honoured=dict(
            hc_count=2, hc_lowrank=8, indexer_n_heads=2, indexer_head_dim=512, indexer_budget=8,
            indexer_compress_ratio=2, ple_layer_ids=[2], ple_embed_dim=64, ple_conv_kernel_size=2,
            ngram_size=2, heads_per_ngram=4, ngram_vocab_size_base=99, split_ngram_parts=2,
            make_ngram_vocab_size_divisible_by=7),
        harmless=dict(
            seed=5, number_of_conv_states=3, mtp={}, num_mtp_layers=1, mtp_layer_types=[],
            mtp_num_hidden_layers=0),
        refused=dict(indexer_kv_heads=2)),
}
ROPE_TABLES = {
    "yarn": Table(
        inside("rope_parameters", YARN),
        honoured=dict(
            rope_theta=5, rope_type="linear", factor=2, original_max_position_embeddings=9,
            attention_factor=2, beta_fast=9, beta_slow=2),
        harmless=dict(mrope_section=[1, 1, 2], mrope_interleaved=True),
        refused=dict(
            truncate=False, partial_rotary_factor=0.5,
            llama_4_scaling_beta=0.1, sliding_attention=YARN),
        # They belong to longrope.
        named=dict(short_factor=[1], long_factor=[1])),
    "yarn's gain": Table(
        inside("rope_parameters", YARN | dict(mscale=1, mscale_all_dim=1)),
        honoured=dict(mscale=2, mscale_all_dim=2)),
    "llama3": Table(
        inside("rope_scaling", LLAMA3),
        honoured=dict(low_freq_factor=2, high_freq_factor=3),
        refused=dict(rope_type="dynamic")),
}
GENERATION_TABLE = Table(
    generation,
    honoured=dict(
        eos_token_id=5, do_sample=False, temperature=0.5, top_k=3, top_p=0.5, min_p=0.5,
        repetition_penalty=1.5, presence_penalty=1, frequency_penalty=1, max_new_tokens=9),
    harmless=dict.fromkeys(re.findall(
        r"\w+", """early_stopping length_penalty diversity_penalty decoder_start_token_id
        output_attentions output_hidden_states output_scores output_logits return_dict_in_generate
        bos_token_id pad_token_id renormalize_logits remove_invalid_values use_cache use_mtp
        cache_implementation cache_config max_cache_len compile_config disable_compile
        low_memory continuous_batching_config prefill_chunk_size speculation_type is_assistant
        num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold
        assistant_early_exit assistant_lookbehind target_lookbehind prompt_lookup_num_tokens
        max_matching_ngram_size transformers_version _from_model_config _commit_hash"""), 2),
    refused=dict(
        min_length=5, min_new_tokens=5, max_time=1.5, stop_strings=["a"], num_return_sequences=2,
        num_beams=2, num_beam_groups=2, typical_p=0.5, top_h=0.5, epsilon_cutoff=0.1,
        eta_cutoff=0.1, penalty_alpha=0.5, dola_layers="high", guidance_scale=2,
        assistant_ensemble_weight=0.5, encoder_repetition_penalty=2, token_healing=True,
        exponential_decay_length_penalty=[5, 1.5], watermarking_config=dict(bias=2),
        no_repeat_ngram_size=2, encoder_no_repeat_ngram_size=2, bad_words_ids=[[1]],
        suppress_tokens=[1], begin_suppress_tokens=[1], sequence_bias=[[[1], 2.0]],
        forced_bos_token_id=0, forced_eos_token_id=0, force_words_ids=[[1]], constraints=[1]),
    named=dict(max_length=20, made_up=1))
QUANTIZATION_TABLES = {
    "fp8": Table(
        quantization(quant_method="fp8"),
        honoured=dict(
            activation_scheme="static", weight_block_size=[8, 8], kv_cache_scheme="static",
            scale_fmt="ue8m0"),
        harmless=dict(
            dequantize=True, modules_to_not_convert=["a"], modules_to_convert=["b"],
            ignored_layers=["c"]),
        refused=dict(quant_method="hqq", fmt="e5m2", expert_dtype="fp4", store_dtype="mxfp4"),
        named=dict(made_up=1)),
    "compressed-tensors": Table(
        COMPRESSED,
        honoured=dict(config_groups={}, kv_cache_scheme=dict(type="float")),
        harmless=dict(quantization_status="frozen", global_compression_ratio=2, ignore=["a"]),
        refused=dict(
            quant_method="hqq", format="marlin-24", transform_config=dict(a=1),
            sparsity_config=dict(format="sparse-bitmask"),
            moe_sparsity_config=dict(method="prune"))),
    "group": Table(
        GROUP,
        honoured=dict(weights=dict(type="float"), input_activations={}, output_activations={}),
        harmless=dict(targets=["Linear"]),
        refused=dict(format="nvfp4-pack-quantized")),
    "weights": Table(
        inside("weights", dict(strategy="block", block_structure=[8, 8]), GROUP),
        honoured=dict(type="float", strategy="channel", block_structure=[4, 4]),
        harmless=dict(
            actorder="weight", observer="mse", observer_kwargs=dict(a=1),
            scale_dtype="torch.float16", zp_dtype="torch.int8"),
        refused=dict(num_bits=4, symmetric=False, sub_block_structure=[2, 2])),
    "inputs": Table(
        inside("input_activations", dict(strategy="group", dynamic=True, group_size=8), GROUP),
        honoured=dict(dynamic=False, group_size=4)),
    "quark": Table(
        QUARK,
        honoured=dict(
            global_quant_config=INT8_LAYER, layer_quant_config={"*": INT8_LAYER},
            layer_type_quant_config={"Linear": INT8_LAYER}, kv_cache_quant_config={"*": INT8_LAYER},
            kv_cache_post_rope=True, softmax_quant_spec=FP8_SPEC),
        harmless=dict(exclude=["a"], version="0.9", quant_mode="eager_mode"),
        refused=dict(
            algo_config=[dict(name="svdquant")], pre_quant_opt_config=[dict(r4=True)],
            export=dict(weight_format="fake_quantized"))),
    "quark layer": Table(
        QUARK_LAYER,
        honoured=dict(weight=INT8_LAYER["weight"], input_tensors=FP8_SPEC, output_tensors=FP8_SPEC),
        harmless=dict(target_device="CPU"),
        refused=dict(bias=FP8_SPEC)),
    "quark inputs": Table(
        inside("input_tensors", dict(dtype="int8"), QUARK_LAYER),
        honoured=dict(
            dtype="fp8_e4m3", is_dynamic=True, qscheme="per_group", symmetric=False,
            round_method="floor"),
        harmless=dict(observer_cls="PerTensorMSEObserver", scale_type="float"),
        refused=dict(scale_format="e8m0", mx_element_dtype="fp4", is_scale_quant=True)),
    "awq": Table(
        quantization(quant_method="awq"),
        honoured=dict(group_size=32),
        harmless=dict(zero_point=True, modules_to_not_convert=["a"], do_fuse=True, version="GEMM"),
        refused=dict(bits=8, version="gemv", format="marlin")),
    "gptq": Table(
        quantization(quant_method="gptq"),
        honoured=dict(bits=8, group_size=-1, dynamic={"+:.*down.*": dict(group_size=32)}),
        harmless=dict(sym=False, desc_act=True, damp_percent=0.1, meta=dict(a=1), lm_head=False),
        refused=dict(
            bits=3, checkpoint_format="marlin", pack_dtype="int16", is_marlin_format=True,
            adapter=dict(name="lora"), rotation="hadamard")),
    "modelopt": Table(
        quantization(quant_method="modelopt", quant_algo="FP8"),
        honoured=dict(quant_algo="FP8_PB_WO", kv_cache_quant_algo="FP8"),
        harmless=dict(exclude_modules=["a"], ignore=["a"], producer=dict(name="modelopt")),
        refused=dict(has_zero_point=True, pre_quant_scale=True)),
}
# fmt: on
TABLES = MODEL_TABLES | ROPE_TABLES | QUANTIZATION_TABLES | dict(generation=GENERATION_TABLE)


def read(folder, files):
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))
    return run_tool("config", folder)


@pytest.mark.parametrize("name", TABLES)
def test_each_key_has_its_fate(tmp_path, name):
    table = TABLES[name]
    plain = read(tmp_path, table.files({}))
    assert (plain.returncode, plain.stderr) == (0, "")
    for key, value in table.honoured.items():
        result = read(tmp_path, table.files({key: value}))
        assert result.returncode == 0 and result.stdout != plain.stdout, key
        assert f"{key}'" not in result.stderr
    result = read(tmp_path, table.files(table.harmless))
    assert (result.stdout, result.stderr) == (plain.stdout, "")
    for key, value in table.refused.items():
        result = read(tmp_path, table.files({key: value}))
        assert result.returncode == 1 and key in result.stderr, key
    result = read(tmp_path, table.files(table.named))
    assert result.stdout == plain.stdout
    assert all(f"{key}'" in result.stderr for key in table.named)


def keys_of(tables):
    return set().union(*(table.keys() for table in tables.values()))


def names_in(pattern, *code):
    names = {name for each in code for name in re.findall(pattern, inspect.getsource(each))}
    assert names, pattern
    return names


@pytest.mark.parametrize("family", [name for name in FAMILIES if "-" not in name])
def test_the_tables_have_every_key_of_a_family_in_transformers(tmp_path, family):
    from transformers import MODEL_MAPPING, AutoConfig, PreTrainedConfig, masking_utils

    whole = AutoConfig.for_model(family)
    text = whole.get_text_config()
    keys = {field.name for each in (whole, text) for field in dataclasses.fields(each)}
    keys |= set(text.attribute_map.values())
    taken = r'kwargs\.(?:pop|get|setdefault)\("(\w+)"'
    keys |= names_in(taken, type(text), PreTrainedConfig.__post_init__)
    modeling = inspect.getmodule(MODEL_MAPPING[type(text)])
    used = names_in(r'(?:\bconfig\.|attr\((?:self\.)?config, ")(\w+)', modeling, masking_utils)
    for tower in {"vision_config", "audio_config"} & set(whole.sub_configs):
        used -= set((getattr(whole, tower) or whole.sub_configs[tower]()).to_dict())
    keys |= {key for key in used if not callable(getattr(text, key, None))}
    keys -= {"kv_sharing_modes"}  # A property, made of other keys.
    assert keys - keys_of(MODEL_TABLES) == set()

    whole.to_json_file(tmp_path / "config.json", use_diff=False)
    result = run_tool("config", tmp_path)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_tables_have_every_key_of_rope_generation_and_quantization(tmp_path):
    from compressed_tensors import quantization as compressed
    from transformers import FineGrainedFP8Config, GenerationConfig
    from transformers.modeling_rope_utils import RopeParameters

    assert set(RopeParameters.__annotations__) - keys_of(ROPE_TABLES) == set()
    assert set(GenerationConfig().to_dict()) - GENERATION_TABLE.keys() == set()
    tables = QUANTIZATION_TABLES
    for keys, known in [
        (FineGrainedFP8Config().to_dict(), tables["fp8"].keys()),
        (compressed.QuantizationConfig.model_fields, tables["compressed-tensors"].keys()),
        (compressed.QuantizationScheme.model_fields, tables["group"].keys()),
        (
            compressed.QuantizationArgs.model_fields,
            tables["weights"].keys() | tables["inputs"].keys(),
        ),
    ]:
        assert set(keys) - known == set()

    # Old versions wrote every default out.
    defaults = GenerationConfig._get_default_generation_params()
    assert read(tmp_path, generation(defaults)).returncode == 0


@pytest.mark.parametrize(
    "name",
    [
        "tiny_compressed_fp8_static",
        "tiny_compressed_fp8_block",
        pytest.param("tiny_qwen3_quark_fp8", marks=pytest.mark.slow),
        pytest.param("tiny_qwen3_5_moe_quark_int8", marks=pytest.mark.slow),
        "smollm",
    ],
)
def test_what_the_libraries_write_has_no_unknown_key(request, name):
    result = run_tool("config", request.getfixturevalue(name))
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("family", ["llama", "qwen3_moe"])
def test_harmless_keys_and_an_ignored_rotary_factor_leave_the_logits_alone(tmp_path, family):
    make_tiny(tmp_path, family, tokenizer=False, vocab_size=64)
    tokens = random_tokens(tmp_path, 20)
    before = transformers_logits(float32_model(tmp_path), tokens)
    with edit_json(tmp_path / "config.json") as config:
        config |= MODEL_TABLES["llama"].harmless | MODEL_TABLES[family].harmless
        config["partial_rotary_factor"] = 0.5
    assert np.abs(transformers_logits(float32_model(tmp_path), tokens) - before).max() < 1e-4
    assert np.abs(octavo_logits(tmp_path, tokens, dtype="float32") - before).max() < 5e-4


def test_the_extra_keys_of_published_configs_pass_in_silence(tmp_path):
    text = dict(attn_output_gate=True, output_gate_type="swish", mlp_only_layers=[])
    text |= dict(mamba_ssm_dtype="float32", mtp_num_hidden_layers=1, pad_token_id=None)
    text |= dict(mtp_use_dedicated_embeddings=False)
    fp8 = dict(quant_method="fp8", weight_per_tensor=False, act_per_tensor=False)
    for files in [
        model("qwen3_5_moe")(dict(text_config=text, language_model_only=False)),
        model("qwen3_5")(dict(text_config=text, quantization_config=fp8)),
        model("qwen2")(dict(use_mrope=False, unsloth_fixed=True, unsloth_version="2025.1.1")),
        model("llama")({"is_llama_config": True, "transformers.js_config": {"dtype": "q4"}}),
    ]:
        result = read(tmp_path, files)
        assert (result.returncode, result.stderr) == (0, "")


def test_an_unknown_key_is_refused_where_the_models_own_code_may_read_it(tmp_path):
    own_code = model("llama", auto_map=dict(AutoModelForCausalLM="modeling_own.OwnModel"))
    assert read(tmp_path, own_code({})).returncode == 0
    read(tmp_path, own_code(dict(scale_depth=1.4)))
    message = refusal_of("config", tmp_path)
    assert "'scale_depth'" in message and """--hf-overrides '{"auto_map": null}'""" in message
    assert inspect_dummy(tmp_path, "--hf-overrides", '{"auto_map": null}').returncode == 0


def inspect_dummy(folder, *flags):
    command = [OCTAVO, "inspect", folder, "--load-format", "dummy", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_refused_sampling_default_can_be_dropped(tmp_path):
    read(tmp_path, generation(dict(num_beams=4)))
    assert "--override-generation-config" in inspect_dummy(tmp_path).stderr
    assert inspect_dummy(tmp_path, "--override-generation-config.num_beams=null").returncode == 0
    assert inspect_dummy(tmp_path, "--generation-config", "vllm").returncode == 0
    refused = inspect_dummy(tmp_path, "--override-generation-config.num_beams=2")
    assert refused.returncode == 1 and "'num_beams' is 2" in refused.stderr
