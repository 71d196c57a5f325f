"""Every command with --device opencl, which in CI is PoCL. tests/backend/gpu has the kernels."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.devices import inspect_dummy, listed_devices, octavo, output_of, require_opencl
from support.dummy_server import write_dummy_model
from support.evaluation import evaluate
from support.logits import mean_kl, octavo_logits, random_tokens, text_tokens
from support.paths import OCTAVO
from support.quantizing import quantize, run_quantize
from support.server import serve

OPENCL = ["--device", "opencl"]
TOLERANCE = 5e-4
PROSE = (
    "The harbour was built in 1872, after a storm had wrecked most of the town's fishing fleet. "
    "Its two stone piers still stand, although the boats that shelter behind them now carry "
    "tourists instead of herring. A small museum on the quay tells the story of the rescue, and "
    "shows the lamp that the keeper's daughter is said to have kept alight all night."
)
# Many layers make drafts cheap enough to be tried.
DEEP_HYBRID = dict(
    model_type="qwen3_5_text",
    num_hidden_layers=8,
    head_dim=32,
    num_key_value_heads=2,
    linear_num_key_heads=1,
    linear_num_value_heads=2,
    linear_key_head_dim=16,
    linear_value_head_dim=16,
)
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def opencl():
    require_opencl()


def test_the_program_links_no_driver_and_starts_without_one(tmp_path):
    assert not re.search(rb"libcuda|libOpenCL|libnccl", subprocess.check_output(["ldd", OCTAVO]))
    no_drivers = {"OCL_ICD_VENDORS": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    report = output_of(inspect_dummy(**no_drivers))
    assert (report["runtime"]["device"], report["devices"]) == ("cpu", [])
    refused = inspect_dummy(*OPENCL, **no_drivers)
    assert refused.returncode == 1 and "OpenCL has no device" in refused.stderr


def test_auto_takes_a_real_gpu_or_none():
    real = [each["device"] for each in listed_devices() if each["is_gpu"]]
    assert output_of(inspect_dummy())["runtime"]["device"] in [*real, "cpu"]
    assert output_of(inspect_dummy(*OPENCL))["runtime"]["device"] == "opencl:0"


@pytest.mark.parametrize(
    "name", ["tiny_llama", "tiny_smollm3", "tiny_granitemoe", "tiny_qwen3_moe", "tiny_qwen3_5_moe"]
)
def test_fp32_logits_are_the_cpus(name, request):
    model = request.getfixturevalue(name)
    tokens = random_tokens(model, 140)
    cpu, gpu = (
        octavo_logits(model, tokens, dtype="float32", decode_tokens=6, device=device)
        for device in ("cpu", "opencl")
    )
    assert 0 < abs(gpu - cpu).max() < TOLERANCE


@pytest.mark.parametrize("quantization", ["int8", ""])
def test_a_buffer_limit_below_the_models_size_leaves_the_bits_alone(
    tiny_qwen3_5_moe, quantization, monkeypatch
):
    tokens = random_tokens(tiny_qwen3_5_moe, 140)
    settings = dict(quantization=quantization, decode_tokens=3, device="opencl")
    whole = octavo_logits(tiny_qwen3_5_moe, tokens, **settings)
    # The head, the embedding and each layer's unquantized experts all need several.
    monkeypatch.setenv("OCTAVO_GPU_BUFFER_LIMIT", str(300_000))
    assert (octavo_logits(tiny_qwen3_5_moe, tokens, **settings) == whole).all()


def test_the_context_is_cut_to_what_the_buffers_hold():
    limit = {"OCTAVO_GPU_BUFFER_LIMIT": str(100_000)}
    report = output_of(inspect_dummy(*OPENCL, **limit))
    layer_bytes = report["memory"]["kv_bytes_per_token"] / report["config"]["num_hidden_layers"]
    assert 700_000 < report["runtime"]["max_model_len"] * layer_bytes <= 800_000
    assert "buffers hold" in inspect_dummy(*OPENCL, "--max-model-len", "32K", **limit).stderr


@pytest.mark.parametrize("name", ["tiny_qwen3", "tiny_qwen3_5_moe_quark_int8"])
def test_a_request_gets_the_same_bits_alone_and_batched(name, request):
    def scored(prompt):
        body = {"prompt": prompt, "max_tokens": 10, "ignore_eos": True, "seed": 3, "logprobs": 5}
        return server.post("/v1/completions", body)["choices"]

    flags = ["--max-num-batched-tokens", 96, "--no-enable-prefix-caching", "--max-model-len", 256]
    prompt = list(range(300, 435))
    with serve(request.getfixturevalue(name), *OPENCL, *flags, "--no-speculation") as server:
        (alone,) = scored([prompt])
        # One request's prompts are queued at once, so they share steps and cut one another.
        with ThreadPoolExecutor() as pool:
            stranger = pool.submit(scored, [[9] * 50])
            batched = scored([[7] * 33, prompt, [8] * 5])[1]
            stranger.result()
    assert len(alone["logprobs"]["token_logprobs"]) == 10
    assert batched["logprobs"] == alone["logprobs"]


@pytest.mark.parametrize("method", ["ngram", "mtp", "draft_model"])
def test_drafts_and_the_prefix_cache_leave_a_hybrids_bits_alone(method, tmp_path):
    config = {"method": method}
    if method == "draft_model":
        (tmp_path / "draft").mkdir()
        config["model"] = str(write_dummy_model(tmp_path / "draft", num_hidden_layers=1))
    model = write_dummy_model(tmp_path, **DEEP_HYBRID)
    # With one likely token, any drafter is mostly right.
    body = {"prompt": "ab" * 40, "max_tokens": 24, "seed": 1, "logprobs": 2}
    body["logit_bias"] = {ord("a"): 20, ord("b"): 18}
    flags = [*OPENCL, "--load-format", "dummy", "-q", "int8", "--max-model-len", 128]
    with serve(model, *flags, "--no-speculation") as server:
        plain = server.post("/v1/completions", body)
    with serve(model, *flags, "--speculative-config", json.dumps(config)) as server:
        cold, warm = (server.post("/v1/completions", body) for _ in range(2))
        assert server.metric("vllm:spec_decode_num_draft_tokens_total") > 0
    assert warm["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    assert plain["choices"] == cold["choices"] == warm["choices"]


@pytest.mark.parametrize("name", ["smollm_quark_fp8", "smollm_quark_int8"])
def test_smollm_answers_over_http_close_to_the_cpu(name, request):
    model = request.getfixturevalue(name)
    question = {"role": "user", "content": "What is the capital of France?"}
    with serve(model, *OPENCL, "--max-model-len", 256) as server:
        reply = server.client().chat.completions.create(
            model=str(model), messages=[question], temperature=0, max_tokens=8
        )
        assert "opencl:0" in server.log()
    assert "Paris" in reply.choices[0].message.content
    tokens = text_tokens(model, PROSE)
    kl = mean_kl(*(octavo_logits(model, tokens, device=device) for device in ("cpu", "opencl")))
    print(f"KL from the CPU over {len(tokens)} tokens: {kl:.5f}")
    assert 0 < kl < 0.005


def test_eval_and_quantize_give_the_cpus_figures(tiny_qwen3_moe, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text(PROSE * 4)
    perplexities = []
    for device in ("cpu", "opencl"):
        flags = ["--device", device, "--scheme", "fp8", "--samples", 2, "--sample-tokens", 32]
        quantize(tiny_qwen3_moe, tmp_path / device, *flags, "--calibration", text)
        flags = ["--device", device, "--context", 64, "--windows", 1, "--baseline", tiny_qwen3_moe]
        perplexities.append(evaluate(tmp_path / device, text, *flags)["baseline_perplexity"])
    assert perplexities[1] == pytest.approx(perplexities[0], rel=1e-4)

    from safetensors.torch import load_file

    cpu, gpu = (load_file(tmp_path / device / "model.safetensors") for device in ("cpu", "opencl"))
    # These are what the observer saw.
    scales = [name for name in cpu if name.endswith("input_scale")]
    assert len(scales) > 50 and cpu.keys() == gpu.keys()
    assert [gpu[n].item() for n in scales] == pytest.approx([cpu[n].item() for n in scales], 0.05)


def test_a_model_writes_its_own_samples_on_the_device(tiny_qwen3, tmp_path):
    flags = ["--scheme", "int8", "--samples", 2, "--sample-tokens", 32]
    result = run_quantize(tiny_qwen3, tmp_path / "out", *OPENCL, *flags)
    assert result.returncode == 0 and "the CPU writes" not in result.stderr, result.stderr
    tokens = random_tokens(tiny_qwen3, 40)
    logits = (octavo_logits(model, tokens) for model in (tiny_qwen3, tmp_path / "out"))
    assert 0 < mean_kl(*logits) < 0.02


def test_self_test_passes_on_opencl_and_on_the_cpu(tmp_path):
    for device in ("opencl", "cpu"):
        flags = ["--device", device, "--quick", "--report", tmp_path / "report.txt"]
        result = octavo("self-test", *flags, TMPDIR=str(tmp_path))
        assert result.stdout.startswith((tmp_path / "report.txt").read_text() or "nothing")
        assert ("so 250 with all 40 layers" in result.stdout) == (device == "opencl")
        shares = re.search(r"multiply_tiled_int8 +\d+ +[\d.]+ +\d+% +[1-9]\d*%", result.stdout)
        assert bool(shares) == (device == "opencl")
        assert result.returncode == 0, result.stdout + result.stderr
        assert re.search(rf"^Testing +{device}", result.stdout, re.MULTILINE)
        assert result.stdout.count("ok: error") == 23 and "FAILED" not in result.stdout
        assert re.search(r"tiny, int8( +[1-9][\d.]*){3}\n", result.stdout)
    assert not list(tmp_path.glob("octavo*"))
    (tmp_path / "notes.txt").write_text("Mine.")
    assert "new file" in octavo("self-test", "--report", tmp_path / "notes.txt").stderr


@pytest.mark.parametrize("share", [["--cpu-experts", 3], ["--cpu-layers", 2]])
def test_a_model_split_with_the_cpu_answers_as_the_cpu_alone(tiny_qwen3_5_moe, share):
    def logprobs(*flags):
        body = {"prompt": PROSE, "max_tokens": 8, "temperature": 0, "logprobs": 0}
        with serve(
            tiny_qwen3_5_moe, "--dtype", "float32", "--max-model-len", 256, *flags
        ) as server:
            assert ("on the CPU by --cpu-experts" in server.log()) == bool(flags)
            return server.post("/v1/completions", body)["choices"][0]["logprobs"]["token_logprobs"]

    assert logprobs(*OPENCL, *share) == pytest.approx(logprobs(), abs=TOLERANCE)


def test_bench_records_the_device_and_no_limits_of_the_cpu(tmp_path):
    workload = ["--prompt-tokens", 20, "--output-tokens", 4, "--repeats", 1, "--no-gates"]
    model = [write_dummy_model(tmp_path), "--load-format", "dummy", "--max-model-len", 64]
    record = output_of(octavo("bench", *model, *OPENCL, *workload, "--profile", "--json"))
    (device,) = [each for each in listed_devices() if each["device"] == "opencl:0"]
    assert (record["engine"]["backend"], record["hardware"]["device"]) == ("opencl", device["name"])
    assert (record["hardware"]["gpuName"] is not None) == device["is_gpu"]
    assert [key for key, value in record["limits"].items() if value] == ["decodeBytesPerToken"]
    assert "--device opencl" in record["engineFlags"]["commandSnippet"]
    assert all(time["decodeMsPerToken"] > 0 for time in record["profile"])
