"""What the program itself does with a damaged, re-saved or unreachable model."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest
from support.mock_hub import REPO, MockHub
from support.model_files import edit_tensors
from support.paths import OCTAVO
from support.server import serve

SCORING = {"prompt": "One two three", "max_tokens": 4, "temperature": 0, "logprobs": 3}


def refusal(model, env=None):
    command = [OCTAVO, "serve", model, "--port", "0", "--threads", "1"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (1, ""), result
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def scored(folder):
    with serve(folder, "--threads", "1") as server:
        chat = {"messages": [{"role": "user", "content": "Hi"}]}
        return server.post("/v1/completions", SCORING)["choices"], server.post("/tokenize", chat)


def test_a_damaged_folder_gets_one_message(damaged_model):
    folder, damage = damaged_model
    damage.check(refusal(folder))


def test_a_resaved_folder_works_like_the_clean_one(resaved_model, tiny_qwen3_sharded):
    assert scored(resaved_model) == scored(tiny_qwen3_sharded)


@pytest.mark.parametrize("base", ["tiny_qwen3", "tiny_qwen3_quark_fp8"])
def test_a_nan_among_the_weights_is_named(copy_model, base):
    folder = copy_model(base)
    name = "model.layers.1.mlp.up_proj.weight"
    with edit_tensors(folder / "model.safetensors") as tensors:
        tensors[name][7, 3] = float("nan")
    message = refusal(folder)
    assert all(word in message for word in ("model.safetensors", name, "NaN"))


@pytest.mark.parametrize("base", ["tiny_qwen3", "tiny_qwen3_5_moe"])
def test_a_nan_in_one_request_fails_it_alone_and_is_not_cached(copy_model, base):
    folder = copy_model(base)
    with edit_tensors(folder / "model.safetensors") as tensors:
        (embedding,) = (name for name in tensors if name.endswith("embed_tokens.weight"))
        tensors[embedding][666] = float("nan")
    start = list(range(100, 200))
    with serve(folder, "--quantization", "int8") as server:
        before = server.post("/v1/completions", SCORING)["choices"]
        status, body = server.request("POST", "/v1/completions", {"prompt": [*start, 666, *start]})
        assert status == 500
        assert "not finite" in json.loads(body)["error"]["message"]
        assert server.post("/v1/completions", SCORING)["choices"] == before
        usage = server.post("/v1/completions", SCORING | {"prompt": start})["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] == 0


@pytest.fixture
def hub(tiny_qwen3):
    hub = MockHub()
    hub.push({path.name: path.read_bytes() for path in tiny_qwen3.iterdir()})
    yield hub
    hub.close()


def test_hub_faults_get_one_message(hub, tmp_path):
    env = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    assert "acme/tinny" in refusal("acme/tinny", env)

    hub.required_token = "hf_made_up_for_tests"
    assert "gated" in refusal(REPO, env)

    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        assert url in refusal(REPO, env | {"HF_ENDPOINT": url})


def test_a_full_disk_is_named(hub, tmp_path):
    hub.tamper = lambda request, reply: reply.headers.update(
        {"X-Linked-Size": 10**18} if "model.safetensors" in request.path else {}
    )
    message = refusal(REPO, {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url})
    assert all(word in message for word in ("model.safetensors", "full"))


def test_resident_memory_stays_near_the_8_bit_weights(smollm):
    flags = ["--quantization", "int8"]
    report = json.loads(subprocess.check_output([OCTAVO, "inspect", smollm, "--json", *flags]))
    memory = report["memory"]
    # Tokens from all over the embedding, whose 16-bit rows must not stay in memory.
    prompt = list(range(20, 49000, 80))
    with serve(smollm, *flags) as server:
        server.post("/v1/completions", {"prompt": prompt, "max_tokens": 16, "prompt_logprobs": 1})
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak_bytes = int(status.partition("VmHWM:")[2].split()[0]) * 1024
    assert peak_bytes < os.path.getsize(smollm / "model.safetensors")
    cache_bytes = (len(prompt) + 32) * memory["kv_bytes_per_token"]
    assert peak_bytes <= 1.15 * memory["weight_bytes"] + cache_bytes + 150e6
