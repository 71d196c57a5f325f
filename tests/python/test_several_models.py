"""Several models in one server, and the example that uses three."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.dummy_server import ENDLESS, SMALL, write_dummy_model
from support.encoders import CROSS_ENCODER, MINILM, trained
from support.paths import OCTAVO, ROOT
from support.server import send, serve, started, wait_until
from support.tiny import smollm_snapshot

SCORED = SMALL | {"max_tokens": 30, "logprobs": 1}


def config_of(folder, models):
    (folder / "serve.yaml").write_text(json.dumps({"port": 0, "models": models}))
    return [OCTAVO, "serve", "--config", folder / "serve.yaml"]


def dummy(folder, name, **config):
    (folder / name).mkdir()
    model = str(write_dummy_model(folder / name, **config))
    return {"model": model, "served-model-name": name, "load-format": "dummy"}


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    trained(MINILM)
    folder = tmp_path_factory.mktemp("three")
    embedder = {"model": MINILM, "served-model-name": "embed", "quantization": "int8"}
    models = [
        embedder,
        dummy(folder, "a"),
        dummy(folder, "b", hidden_size=96) | {"max-model-len": 99},
    ]
    with started(config_of(folder, models)) as server:
        yield server, folder
        server.process.terminate()
        assert server.process.wait() == 0, server.log()


def test_each_is_listed_counted_and_chosen_by_name(three):
    server, _ = three
    cards = json.loads(server.request("GET", "/v1/models")[1])["data"]
    assert [(each["id"], each["max_model_len"], each["tasks"]) for each in cards] == [
        ("a", 32768, ["generate"]),
        ("b", 99, ["generate"]),
        ("embed", 256, ["embed", "score"]),
    ]
    assert server.post("/v1/completions", SMALL)["model"] == "a"
    assert server.post("/v1/embeddings", {"input": "a"})["model"] == "embed"
    counted = {name: server.metric("vllm:prompt_tokens_total", model_name=name) for name in "ab"}
    assert server.post("/v1/completions", SMALL | {"model": "b"})["model"] == "b"
    for name, more in (("a", 0), ("b", 5)):
        assert server.metric("vllm:prompt_tokens_total", model_name=name) == counted[name] + more
    assert server.metric("vllm:prompt_tokens_total", model_name="embed") >= 3
    for name, status, words in (("embed", 400, "cannot write text"), ("c", 404, "does not exist")):
        found, reply = server.request("POST", "/v1/completions", SMALL | {"model": name})
        assert found == status and words in reply.decode()


@pytest.mark.threads
def test_endless_work_for_two_neither_stalls_the_third_nor_changes_its_bits(three):
    server, folder = three
    with serve(folder / "b", "--load-format", "dummy") as alone:
        expected = alone.post("/v1/completions", SCORED)["choices"]
    corpus = {"input": ["Sand settles in the sea. " * 40] * 1800}
    with send(server, ENDLESS | {"n": 16}), send(server, corpus, "/v1/embeddings"):
        for name in ("a", "embed"):
            wait_until(
                lambda name=name: server.metric("vllm:num_requests_running", model_name=name)
            )
        with ThreadPoolExecutor(2) as pool:
            bodies = [SCORED | {"model": "b"}] * 2
            for reply in pool.map(lambda body: server.post("/v1/completions", body), bodies):
                assert reply["choices"] == expected
        assert server.metric("vllm:num_requests_waiting", model_name="embed") > 900


def test_weights_that_fit_only_one_at_a_time_are_refused_before_any_is_loaded(tmp_path):
    entry = dummy(tmp_path, "a", hidden_size=1024, intermediate_size=16384, num_hidden_layers=16)
    inspected = [OCTAVO, "inspect", entry["model"], "--load-format", "dummy", "--json"]
    memory = json.loads(subprocess.check_output(inspected))["memory"]
    count = 2 + memory["available_bytes"] // memory["weight_bytes"]
    if count > 64:
        pytest.skip("needs a machine with under 200 GB of memory")
    models = [entry | {"served-model-name": str(index)} for index in range(count)]
    result = subprocess.run(config_of(tmp_path, models), capture_output=True, text=True)
    assert result.returncode == 1 and "together" in result.stderr and "Loading" not in result.stderr


@pytest.mark.slow
def test_the_example_answers_from_the_manual():
    trained(MINILM), trained(CROSS_ENCODER, "CrossEncoder")
    smollm_snapshot("HuggingFaceTB/SmolLM2-360M-Instruct")
    example = ROOT / "examples/ask_manual"
    with started([OCTAVO, "serve", "--config", example / "serve.yaml", "--port", 0]) as server:
        question = "Which port does the server listen on by default?"
        command = [sys.executable, example / "ask.py", question, "--url", server.url + "/v1"]
        output = subprocess.check_output(command, text=True, env=os.environ | {"no_proxy": "*"})
    answer, _, sources = output.rpartition("\n\n")
    assert "8000" in answer and sources.count("From ") == 3
