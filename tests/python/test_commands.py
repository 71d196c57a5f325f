"""`octavo run` and `octavo inspect`, and how every command fails."""

import json
import math
import os
import re
import subprocess

import pexpect
import pytest
from safetensors import safe_open
from support.dummy_server import write_dummy_model
from support.paths import OCTAVO
from support.server import PATIENCE_S, serve

QUESTION = "What is the capital of France?"
SPEED_LINE = (
    r"prompt: (\d+) tokens(?: \(\d+ cached\))?, [\d.]+ tokens/s; "
    r"answer: (\d+) tokens, [\d.]+ tokens/s"
)


def octavo(*arguments, stdin=b"", stdout=subprocess.PIPE):
    command = [OCTAVO, *map(str, arguments)]
    result = subprocess.run(
        command, input=stdin, stdout=stdout, stderr=subprocess.PIPE, timeout=PATIENCE_S
    )
    return result.returncode, (result.stdout or b"").decode(), result.stderr.decode()


def test_run_prints_only_the_answer_that_the_server_gives(smollm):
    flags = ["--system", "Be odd.", "--temperature", 1.5, "--seed", 4, "--max-tokens", 6]
    status, answer, note = octavo("run", smollm, "Tell a story.", "-q", "int8", *flags)
    messages = [
        {"role": "system", "content": "Be odd."},
        {"role": "user", "content": "Tell a story."},
    ]
    with serve(smollm, "-q", "int8") as server:
        body = {"messages": messages, "temperature": 1.5, "seed": 4, "max_tokens": 6}
        reply = server.post("/v1/chat/completions", body)
    assert (status, answer) == (0, reply["choices"][0]["message"]["content"] + "\n")
    counts = re.fullmatch(SPEED_LINE + "; cut at the length limit\n", note).groups()
    assert counts == (str(reply["usage"]["prompt_tokens"]), "6")


def test_piped_prompt_reads_like_the_argument_however_it_was_saved(smollm):
    run = ["run", smollm, "-q", "int8", "--temperature", 0, "--max-tokens", 9]
    given = octavo(*run, f"Héllo.\n{QUESTION}")
    piped = octavo(*run, stdin=f"\ufeff\r\nHéllo.\r\n{QUESTION}\r\n\r\n".encode())
    assert "Paris" in given[1] and piped[:2] == given[:2]
    assert re.match(SPEED_LINE, piped[2]).groups() == re.match(SPEED_LINE, given[2]).groups()


@pytest.fixture
def echo(tmp_path):
    """A model and flags, under which each question is printed as an error."""
    template = "{{ raise_exception(messages[-1].content | tojson) }}"
    return [write_dummy_model(tmp_path), "--load-format", "dummy", "--chat-template", template]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_piped_text_and_the_argument_are_both_the_prompt(echo, encoding):
    message = octavo("run", *echo, "Summarize", stdin="One.\r\nTwo.\r\n".encode(encoding))[2]
    assert json.dumps("One.\nTwo.\n\nSummarize") in message
    assert '"Summarize"' in octavo("run", *echo, "Summarize")[2]


def test_a_pipe_that_stays_silent_is_named(echo):
    command = [OCTAVO, "run", *echo, "Q"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"</dev/null" in process.stderr.readline()
        assert b'"late\\n\\nQ"' in process.communicate(b"late", timeout=PATIENCE_S)[1]


class Terminal:
    def __init__(self, model, *flags):
        arguments = ["run", str(model), "-q", "int8", "--temperature", "0", *flags]
        environment = os.environ | {"TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull}
        self.child = pexpect.spawn(
            str(OCTAVO), arguments, env=environment, encoding="utf-8", timeout=PATIENCE_S
        )
        self.wait_for_prompt()

    def wait_for_prompt(self):
        self.child.expect_exact("\n> ")
        # The prompt is drawn just before the editor takes the terminal over.
        self.child.waitnoecho()
        return self.child.before

    def enter(self, keys):
        self.child.send(keys + "\r")
        return self.wait_for_prompt()

    def leave(self):
        self.child.sendeof()
        self.child.expect(pexpect.EOF)
        return self.child.wait()


def prompt_tokens(screen):
    return int(re.search(SPEED_LINE, screen)[1])


def test_chat_edits_lines_remembers_turns_and_outlives_ctrl_c(smollm):
    terminal = Terminal(smollm)
    # Backspace over a character of two bytes, then Ctrl-A to mend the start.
    first = terminal.enter(QUESTION[1:] + "é\x7f\x01W")
    assert "Paris" in first
    assert prompt_tokens(first) == prompt_tokens(
        octavo("run", smollm, QUESTION, "--max-tokens", 2)[2]
    )
    recalled = terminal.enter("\x1b[A")
    assert QUESTION in recalled and prompt_tokens(recalled) > prompt_tokens(first)
    assert " cached)" in recalled and " cached)" not in first

    terminal.child.send("Write a very long story about a dragon.\r")
    terminal.child.expect(r"\n\w+ ")
    terminal.child.sendintr()
    assert "; interrupted" in terminal.wait_for_prompt()
    terminal.child.send("half a line")
    terminal.child.expect_exact("half a line")
    terminal.child.sendintr()
    assert "prompt:" not in terminal.wait_for_prompt()
    assert "Paris" in terminal.enter(QUESTION)
    assert terminal.leave() == 0


def test_pasted_lines_are_one_question(echo):
    terminal = Terminal(*echo)
    assert json.dumps("One:\n\n\ttwo é\nthree", ensure_ascii=False) in terminal.enter(
        "One:\r\r\ttwo é\rthree"
    )
    assert '"Next"' in terminal.enter("Next")
    assert terminal.leave() == 0


def test_quotes_hold_lines_together_and_commands_are_no_questions(echo):
    terminal = Terminal(*echo)
    for line in ('"""One', "", "/bye"):
        terminal.child.send(line + "\r")
        terminal.child.expect_exact("\n. ")
        terminal.child.waitnoecho()
    assert json.dumps("One\n\n/bye\ntwo") in terminal.enter('two"""')
    assert "/clear" in terminal.enter("/help")
    assert '"/etc/hosts is what?"' in terminal.enter("/etc/hosts is what?")
    assert "reads only text" in terminal.enter("/image a.png")
    terminal.child.send("/bye\r")
    terminal.child.expect(pexpect.EOF)
    assert terminal.child.wait() == 0


def test_clear_forgets_and_lines_break_between_words(smollm):
    terminal = Terminal(smollm, "--max-tokens", "30")
    terminal.child.setwinsize(24, 30)
    first = terminal.enter("Tell a story.")
    terminal.enter("/clear")
    assert prompt_tokens(terminal.enter("Tell a story.")) == prompt_tokens(first)
    flags = ["-q", "int8", "--temperature", 0, "--max-tokens", 30]
    words = octavo("run", smollm, "Tell a story.", *flags)[1].split()
    shown = first[first.index("\n" + words[0]) : first.index("prompt:")]
    assert shown.split() == words and max(map(len, shown.splitlines())) <= 30


def test_chat_goes_on_when_the_context_is_full(smollm):
    terminal = Terminal(smollm, "--max-model-len", "64", "--max-tokens", "12")
    first = terminal.enter(QUESTION)
    assert "maximum context length is 64 tokens" in terminal.enter("word " * 70)
    second = terminal.enter(QUESTION)
    assert "forgotten" in second and prompt_tokens(second) == prompt_tokens(first)
    assert terminal.leave() == 0


def test_inspect_agrees_with_the_files(smollm):
    status, text, _ = octavo("inspect", smollm, "--json", "-q", "int8", "--max_model_len", "1K")
    report = json.loads(text)
    config = json.loads((smollm / "config.json").read_text())
    config |= {"dtype": config["torch_dtype"], "head_dim": 64}
    with safe_open(smollm / "model.safetensors", "numpy") as tensors:
        names = tensors.keys()
        parameters = sum(math.prod(tensors.get_slice(name).get_shape()) for name in names)
    assert (status, report["parameters"], report["quantization"]) == (0, parameters, None)
    assert report["config"].items() <= config.items()
    wanted = {"weight_dtype": "int8", "kv_cache_dtype": "int8", "max_model_len": 1024}
    assert report["runtime"].items() >= wanted.items()
    memory = report["memory"]
    assert parameters <= memory["weight_bytes"] < memory["needed_bytes"] and memory["fits"]

    status, text, _ = octavo("inspect", smollm)
    assert status == 0 and "llama, 134.5 million parameters" in text
    assert re.search(r"^Weights +bfloat16", text, re.MULTILINE)


def test_inspect_names_a_checkpoints_quantization(tiny_compressed_int8):
    found = json.loads(octavo("inspect", tiny_compressed_int8, "--json")[1])["quantization"]
    assert (found["quant_method"], found["weight_dtype"]) == ("compressed-tensors", "int8")
    assert found["description"] in octavo("inspect", tiny_compressed_int8)[1]


@pytest.mark.parametrize("command", [["serve", "--port", 0], ["run"], ["inspect"]])
def test_bad_model_is_one_line_and_status_1(command, tmp_path):
    folder = tmp_path / "two\nlines"
    folder.mkdir()
    status, output, message = octavo(*command, folder, stdin=b"Hello")
    assert (status, output, message.count("\n")) == (1, "", 1)
    assert "config.json" in message and "two\\x0alines" in message.lower()


@pytest.mark.parametrize(
    ("stdin", "words"), [(b"\n", "empty"), ("Café".encode("latin-1"), "UTF-8")]
)
def test_bad_piped_prompt_is_refused_before_the_model_is_read(stdin, words, tmp_path):
    status, _, message = octavo("run", tmp_path, stdin=stdin)
    assert status == 1 and words in message


def test_usage_error_is_status_2():
    message = "error: `octavo serve` does not support --most-pages. See `octavo serve --help`.\n"
    assert octavo("serve", "model", "--most-pages") == (2, "", message)


def test_full_disk_under_stdout_is_an_error():
    with open("/dev/full", "wb") as full:
        status, _, message = octavo("--help", stdout=full)
    assert (status, message) == (1, "error: stdout: No space left on device.\n")
