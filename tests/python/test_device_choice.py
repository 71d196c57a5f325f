"""Which device takes a model, against mock drivers that are wrong, slow, or worse."""

import os
import re

import pytest
from support.devices import inspect_dummy, mock_cuda, mock_opencl, octavo, output_of
from support.dummy_server import SMALL, TEMPLATE, serve_dummy, write_dummy_model

DUMMY = ["--load-format", "dummy", "--chat-template", TEMPLATE, "--max-model-len", 64, "--seed", 1]
NO_TWINS = {"OCTAVO_CUDA_TWINS": "0"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    model = write_dummy_model(tmp_path_factory.mktemp("model"))
    return lambda *flags, **variables: octavo("run", model, "Hi", *DUMMY, *flags, **variables)


def assert_the_cpu_answers(run, variables, reason, *flags):
    result = run(*flags, **variables)
    assert (result.returncode, result.stdout) == (0, run(*flags, "--device", "cpu").stdout)
    assert len(re.findall(f"warning: The CPU is used .*{reason}", result.stderr)) == 1, (
        result.stderr
    )


def test_an_opencl_card_with_wrong_results_takes_no_model(run):
    reason = r"opencl:0 \(rocm3\) computes wrong results \(linear, float32: the error is"
    assert_the_cpu_answers(run, mock_opencl(), reason)
    for flags in ([], ["-tp", 2]):
        refused = run("--device", "opencl", *flags, **mock_opencl())
        assert (refused.returncode, refused.stdout) == (1, "") and re.search(reason, refused.stderr)


def test_self_test_reports_on_the_card_that_auto_passes_over():
    result = octavo("self-test", "--quick", **mock_opencl())
    assert re.search(r"Testing +opencl:0\n.*sample +FAILED", result.stdout, re.DOTALL)
    assert result.returncode == 1 and "checks failed" in result.stderr


def test_a_cuda_card_with_one_wrong_portable_kernel_takes_no_model(run):
    variables = mock_cuda(fault="finish_attention") | NO_TWINS
    assert_the_cpu_answers(run, variables, r"cuda:0 \(Mock 90\) computes wrong results \(attention")


@pytest.mark.parametrize(
    ("fault", "reason", "ranks"),
    [
        ("crash at start", "CUDA's driver crashed", 1),
        ("crash in a kernel", "CUDA's driver crashed", 2),
        ("exit", "CUDA's driver crashed", 1),
        ("hang", "CUDA's driver gave no answer in 1 s", 1),
    ],
)
def test_auto_survives_a_driver_that_does_not(run, fault, reason, ranks):
    variables = mock_cuda(fault=fault) | ({"OCTAVO_DRIVER_TIMEOUT": "1"} if fault == "hang" else {})
    assert_the_cpu_answers(run, variables, reason, "-tp", ranks)


def test_inspect_survives_a_driver_that_crashes_when_it_is_listed():
    result = inspect_dummy(**mock_opencl(fault="listing"))
    report = output_of(result)
    assert (report["runtime"]["device"], report["devices"]) == ("cpu", [])
    assert "OpenCL's driver crashed" in result.stderr


@pytest.mark.parametrize("settings", [{"pace": "100000 0", "integrated": 1}, {"pace": "0 4000"}])
def test_auto_takes_no_gpu_that_is_slower_than_the_cpu_at_decode_or_at_prefill(run, settings):
    reason = r"decodes at .* times the CPU's speed .* give --device cuda:0"
    assert_the_cpu_answers(run, mock_cuda(**settings) | NO_TWINS, reason)


def test_drafts_on_a_gpu_do_not_follow_the_instruction_set():
    def drafts(device, instruction_set):
        variables = os.environ | mock_cuda() | NO_TWINS | {"OCTAVO_ISA": instruction_set}
        flags = ["--device", device, "--enforce-eager", "--max-model-len", 128]
        with serve_dummy(*flags, env=variables) as server:
            body = SMALL | {"prompt": "ab" * 8, "max_tokens": 12, "temperature": 1, "seed": 1}
            server.post("/v1/completions", body | {"logit_bias": {ord("a"): 20, ord("b"): 20}})
            return server.metric("vllm:spec_decode_num_draft_tokens_total")

    assert drafts("cuda", "generic") == drafts("cuda", "") > drafts("cpu", "generic") > 0


@pytest.mark.parametrize(
    ("platforms", "taken"),
    [
        ("rusticl:3 rocm:3", ["rocm3"]),
        ("clover:34 rusticl:34 rocm:34 rocm:34", ["rocm3", "rocm4"]),
        ("rusticl:34 rocm:4", ["rocm4", "rusticl3"]),
        ("rusticl:34", ["rusticl3", "rusticl4"]),
    ],
)
def test_a_card_is_listed_once_and_through_its_vendors_driver(platforms, taken):
    report = output_of(inspect_dummy("--device", "opencl", **mock_opencl(platforms=platforms)))
    assert [device["name"] for device in report["devices"]] == taken


@pytest.mark.parametrize("free_kib", [0, 2000])
def test_an_amd_card_that_is_nearly_full_is_refused(run, free_kib):
    refused = run("--device", "opencl", **mock_opencl(free_kib=free_kib))
    assert refused.returncode == 1
    assert re.search(r"but (0 B|2\.\d+ MB) is free on opencl:0", refused.stderr), refused.stderr
