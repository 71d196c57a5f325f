"""The files that `octavo quantize` reads and leaves, also when something goes wrong."""

import json
import resource
import shutil
import signal
import subprocess
import time
from contextlib import closing

import pytest
from support.mock_hub import REPO, MockHub
from support.model_files import edit_tensors
from support.quantizing import files_of, quantize, quantize_command, run_quantize
from support.quark_export import CALIBRATION_TEXT

SMALL = ("--scheme", "int8", "--samples", 2, "--sample-tokens", 32, "--threads", 1)
RECORDS = [
    {"text": "Café prices rose by 3 € 😀. " + CALIBRATION_TEXT[300:600]},
    {"messages": [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So."}]},
    {"text": CALIBRATION_TEXT[600:900], "source": 7},
]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "text.txt").write_text(CALIBRATION_TEXT)
    return (*SMALL, "--calibration", tmp_path / "text.txt")


@pytest.fixture
def out(tmp_path):
    """A destination, in a folder of its own."""
    (tmp_path / "outputs").mkdir()
    return tmp_path / "outputs/out"


def check_refused(result, out, *words):
    assert result.returncode == 1, result.stderr
    assert all(word in result.stderr for word in words), result.stderr
    assert not list(out.parent.iterdir())


def test_other_files_are_copied_and_the_source_is_untouched(copy_model, out, flags):
    model = copy_model("tiny_qwen3_sharded")
    (model / "additional_chat_templates").mkdir()
    for name in ("LICENSE", "README.md", "additional_chat_templates/tools.jinja", "old.bin"):
        (model / name).write_bytes(b"\xef\xbb\xbf" + name.encode() + b"\r\n")
    before = files_of(model)
    quantize(model, out, *flags)
    assert files_of(model) == before
    assert list(out.parent.iterdir()) == [out]

    before["README.original.md"] = before.pop("README.md")
    written = files_of(out)
    card = written.pop("README.md").decode()
    assert "2 samples of 32 tokens" in card and str(out.parent.parent) not in card
    del written["config.json"], written["model.safetensors"], written[".octavo-files.json"]
    left_out = ("model", "config.json", "old.bin")
    assert written == {name: data for name, data in before.items() if not name.startswith(left_out)}


def test_a_hub_models_further_templates_are_copied(tiny_qwen3, tmp_path, out, flags):
    template = "additional_chat_templates/tool_use.jinja"
    with closing(MockHub()) as hub:
        hub.push(files_of(tiny_qwen3) | {template: b"tools", "original/params.json": b"{}"})
        env = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
        result = run_quantize(REPO, out, *flags, env=env)
    assert result.returncode == 0, result.stderr
    assert {name: data for name, data in files_of(out).items() if "/" in name} == {
        template: b"tools"
    }


@pytest.mark.parametrize("name", ["text.txt", "text.jsonl"])
def test_text_reads_alike_however_it_was_saved(tiny_qwen3, tmp_path, out, name):
    clean = JSON_LINES if name.endswith("jsonl") else "Café 😀\n" + CALIBRATION_TEXT
    crlf = clean.replace("\n", "\r\n")
    forms = [(name, form) for form in (clean.encode(), crlf.encode("utf-8-sig"))]
    forms.append((name, crlf.encode("utf-16")))
    if name.endswith("jsonl"):
        forms.append(("spaced.ndjson", ("\n" + clean.replace("\n", "\n \n\n")).encode()))
    results = []
    for file, form in forms:
        (tmp_path / file).write_bytes(form)
        quantize(tiny_qwen3, out, *SMALL, "--force", "--calibration", tmp_path / file)
        # The others name the file and give its hash.
        results.append({name: files_of(out)[name] for name in ("config.json", "model.safetensors")})
    assert all(result == results[0] for result in results)


def test_messages_go_through_the_template(tiny_qwen3, tmp_path, out):
    (tmp_path / "template").write_text("{{ messages[0].content | upper }}")
    reports = []
    for record in (
        {"messages": [{"role": "user", "content": CALIBRATION_TEXT[300:]}]},
        {"text": CALIBRATION_TEXT[300:].upper()},
    ):
        (tmp_path / "text.jsonl").write_text(json.dumps(record))
        flags = ("--calibration", tmp_path / "text.jsonl", "--chat-template", tmp_path / "template")
        reports.append(quantize(tiny_qwen3, out, *SMALL, "--force", *flags))
    assert reports[0].pop("calibration_sha256") != reports[1].pop("calibration_sha256")
    assert reports[0] == reports[1]


def test_the_models_own_samples_are_always_the_same(tiny_qwen3, tmp_path):
    for threads in (1, 2):
        quantize(tiny_qwen3, tmp_path / str(threads), *SMALL, "--threads", threads)
    assert files_of(tmp_path / "1") == files_of(tmp_path / "2")
    assert "written by the model" in (tmp_path / "1/README.md").read_text()


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.txt", b"", ["too little text"]),
        ("a.txt", b"word " * 70, ["too little text", "fills 2 samples", "--samples 1"]),
        ("a.txt", "Café ".encode("latin-1") * 200, ["UTF-8"]),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": ', ["line 3"]),
        ("a.jsonl", b'{"prompt": "a"}', ["line 1", "`text`"]),
        ("a.jsonl", b'{"text": "a"}\n[1]', ["line 2", "`text`"]),
        ("a.jsonl", b'{"messages": ["a"]}', ["line 1", "`messages[0]`"]),
    ],
)
def test_bad_text_is_named(tiny_qwen3, tmp_path, out, name, data, words):
    (tmp_path / name).write_bytes(data)
    result = run_quantize(tiny_qwen3, out, *SMALL, "--calibration", tmp_path / name)
    check_refused(result, out, name, *words)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["--exclude", "*.gate"], ["'*.gate' matches no linear layer"]),
        (["--exclude", "*"], ["nothing to quantize"]),
        (["--sample-tokens", 5000], ["4096 positions"]),
    ],
)
def test_flags_that_do_not_suit_the_model_are_named(tiny_qwen3, out, flags, more, words):
    check_refused(run_quantize(tiny_qwen3, out, *flags, *more), out, *words)


def test_a_quantized_source_is_refused(tiny_fp8_block, out, flags):
    check_refused(run_quantize(tiny_fp8_block, out, *flags), out, "already quantized")


@pytest.mark.parametrize("name", ["model.layers.1.mlp.up_proj.weight", "model.embed_tokens.weight"])
def test_a_weight_that_is_not_finite_is_named(copy_model, out, flags, name):
    model = copy_model("tiny_qwen3")
    with edit_tensors(model / "model.safetensors") as tensors:
        tensors[name][-1, -1] = float("inf")
    check_refused(run_quantize(model, out, *flags), out, name, "infinity")


def test_force_spares_the_inputs_and_trees_of_other_work(copy_model, tmp_path, flags):
    model = copy_model("tiny_qwen3")
    (tmp_path / "link").symlink_to(model)
    (tmp_path / "blobs").mkdir()
    shutil.move(model / "model.safetensors", tmp_path / "blobs/weights")
    (model / "model.safetensors").symlink_to(tmp_path / "blobs/weights")
    (tmp_path / "work/letters").mkdir(parents=True)
    before = files_of(tmp_path)
    for name in ("model", "model/inner", "link", "blobs", ".", "text.txt", "work"):
        assert run_quantize(model, tmp_path / name, *flags, "--force").returncode == 1, name
    assert files_of(tmp_path) == before and (tmp_path / "work/letters").is_dir()


@pytest.mark.parametrize("own_samples", [False, True])
def test_a_failed_write_leaves_the_old_folder(tiny_qwen3, out, flags, own_samples):
    flags, file = (SMALL, "a scratch file") if own_samples else (flags, "the file")
    quantize(tiny_qwen3, out, *flags)
    before = files_of(out.parent)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))

    result = run_quantize(tiny_qwen3, out, *flags, "--force", preexec_fn=limit_files)
    assert result.returncode == 1 and f"cannot write {file}" in result.stderr
    assert files_of(out.parent) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_that_looks_finished(tiny_qwen3, tmp_path, out, number):
    (tmp_path / "long.txt").write_text(CALIBRATION_TEXT * 300)
    flags = ("--scheme", "fp8", "--calibration", tmp_path / "long.txt", "--threads", 1)
    with subprocess.Popen(
        quantize_command(tiny_qwen3, out, *flags),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(out.parent.rglob("shard*")):
            time.sleep(0.005)
        process.send_signal(number)
    assert process.returncode == -number
    assert not out.exists() and not list(out.parent.rglob("config.json"))
    assert [path.name[:19] for path in out.parent.iterdir()] == [".octavo-incomplete-"]
