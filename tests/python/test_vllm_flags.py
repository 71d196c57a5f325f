"""Flags of `vllm serve` change what the server does. tests/cli covers how they are spelled."""

import json
import os
import shlex
import socket
import subprocess

import pytest
from support.devices import require_opencl
from support.dummy_server import SMALL, serve_dummy, write_dummy_model
from support.paths import OCTAVO
from support.ranks import ranks_of
from support.server import serve

# From a published benchmark of vLLM, after `vllm serve MODEL`.
RECORDED_FLAGS = """
    --host 127.0.0.1 --port 18080 --trust-remote-code
    --served-model-name qwen36-35b-a3b-fp8 --dtype auto --quantization quark
    --tensor-parallel-size 4 --pipeline-parallel-size 1
    --distributed-executor-backend mp --max-model-len 32768
    --max-num-batched-tokens 8192 --max-num-seqs 48 --gpu-memory-utilization 0.95
    --kv-cache-dtype auto --no-enable-prefix-caching --language-model-only
    --compilation-config '{"cudagraph_mode":"PIECEWISE"}' --generation-config vllm"""
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
SAMPLED = {"prompt": "Hello", "max_tokens": 30, "seed": 1, "return_token_ids": True}


def first_choice(folder, flags, body):
    with serve(folder, "--load-format", "dummy", "--threads", 1, *flags) as server:
        return server.post("/v1/completions", body)["choices"][0]


def inspect(folder, *flags):
    command = [OCTAVO, "inspect", folder, "--load-format", "dummy", "--json", *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("device", [None, pytest.param("opencl", marks=pytest.mark.slow)])
def test_recorded_command_line_runs_with_only_the_model_changed(
    tiny_qwen3_5_moe_quark_int8, device
):
    """`auto` never takes PoCL, so that must be named. It is slow, and gives a shorter answer."""
    try:
        socket.create_server(("127.0.0.1", 18080)).close()
    except OSError as error:
        pytest.skip(f"needs the recorded port, 18080: {error}")
    variables = {"VLLM_USE_V1": "1", "VLLM_TARGET_DEVICE": "xpu"}
    flags, answer_tokens = shlex.split(RECORDED_FLAGS), 512
    if device:
        require_opencl()
        flags, answer_tokens = [*flags, "--device", device], 16
    with serve(tiny_qwen3_5_moe_quark_int8, *flags, env=os.environ | variables) as server:
        assert server.port == 18080 and len(ranks_of(server)) == 4
        (card,) = server.client().models.list()
        assert (card.id, card.max_model_len) == ("qwen36-35b-a3b-fp8", 32768)
        # The record's workload: 512 tokens in and out, streamed and greedy.
        body = {"prompt": list(range(100, 612)), "max_tokens": answer_tokens, "temperature": 0}
        body |= {"ignore_eos": True, "stream_options": {"include_usage": True}}
        usage = server.stream("/v1/completions", body)[-1]["usage"]
        assert usage["total_tokens"] == 512 + answer_tokens
        assert server.metric("vllm:cache_config_info", enable_prefix_caching="False") == 1
        log = server.log()
    assert "--trust-remote-code has no effect" in log and "--compilation-config has no" in log
    assert not device or f"{device}:0" in log
    assert log.count("VLLM_TARGET_DEVICE, VLLM_USE_V1") == 1


def rope(**parameters):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0} | parameters}


@pytest.mark.parametrize(
    ("stored", "overrides", "meant"),
    [
        (rope(), {"rope_scaling": YARN}, rope(**YARN)),
        (rope(), {"rope_parameters": YARN}, rope(**YARN)),
        (rope(), {"rope_theta": 7.0}, rope(rope_theta=7.0)),
        ({"rope_theta": 500.0, "rope_scaling": YARN}, rope(), rope()),
        ({"rope_theta": 500.0, "rope_scaling": YARN}, {"rope_scaling": None}, rope()),
        ({}, {"num_hidden_layers": 1}, {"num_hidden_layers": 1}),
    ],
)
def test_hf_overrides_equal_an_edited_config(tmp_path, stored, overrides, meant):
    def logprobs(config, *flags):
        body = SMALL | {"prompt": "A longer prompt, so that positions matter.", "logprobs": 1}
        flags = ["--max-model-len", 64, *flags]
        return first_choice(write_dummy_model(tmp_path, **config), flags, body)["logprobs"]

    overridden = logprobs(stored, "--hf-overrides", json.dumps(overrides))
    assert overridden == logprobs(meant)
    assert overridden != logprobs(stored)


def test_bad_override_names_the_flag(tmp_path):
    result = inspect(write_dummy_model(tmp_path), "--hf-overrides.hidden_size", "wide")
    assert result.returncode == 1 and "with --hf-overrides: 'hidden_size'" in result.stderr


def test_sampling_defaults_come_from_the_chosen_layers(tmp_path):
    def tokens(*flags, **fields):
        return first_choice(tmp_path, flags, SAMPLED | fields)["token_ids"]

    write_dummy_model(tmp_path)
    neutral, greedy, narrow = tokens(), tokens(temperature=0), tokens(top_k=3)
    assert len({tuple(each) for each in (neutral, greedy, narrow)}) == 3
    (tmp_path / "other").mkdir()
    (tmp_path / "other/generation_config.json").write_text('{"top_k": 3}')
    (tmp_path / "generation_config.json").write_text('{"temperature": 0}')
    assert tokens("--generation-config", "auto") == greedy
    assert tokens("--generation-config", "vllm") == neutral
    assert tokens("--generation-config", tmp_path / "other") == narrow
    assert tokens("--override-generation-config", '{"temperature": 1, "top_k": 3}') == narrow
    assert tokens("--override-generation-config.top_k", 3) == greedy
    assert tokens("--override-generation-config.temperature", 0.5, temperature=1) == neutral

    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": neutral[0]}))
    assert tokens("--generation-config", "vllm") == neutral[:1]


def test_share_of_memory_bounds_the_cache(tmp_path):
    write_dummy_model(tmp_path, max_position_embeddings=1 << 20, num_hidden_layers=200)

    def context(share):
        report = json.loads(inspect(tmp_path, "--gpu-memory-utilization", share).stdout)
        memory = report["memory"]
        assert memory["needed_bytes"] <= share * memory["available_bytes"]
        return report["runtime"]["max_model_len"]

    assert context(0.2) < context(0.9) or context(0.2) == 1 << 20
    refused = inspect(tmp_path, "--gpu-memory-utilization", 1e-9)
    assert refused.returncode == 1 and "--gpu-memory-utilization is" in refused.stderr


def test_seed_repeats_a_run_of_unseeded_requests():
    def run(seed):
        with serve_dummy("--seed", seed) as server:
            body = SAMPLED | {"seed": None}
            return [server.post("/v1/completions", body)["choices"] for _ in range(2)]

    first, second = run(5)
    assert first != second and run(5) == [first, second] != run(6)


def test_config_file_starts_a_server(tmp_path):
    (tmp_path / "serve.yaml").write_text("max-model-len: 1K\napi-key: [k]\nenforce-eager: true\n")
    with serve_dummy("--config", tmp_path / "serve.yaml") as server:
        assert server.request("GET", "/v1/models")[0] == 401
        _, reply = server.request("GET", "/v1/models", headers={"X-Api-Key": "k"})
        assert json.loads(reply)["data"][0]["max_model_len"] == 1024
