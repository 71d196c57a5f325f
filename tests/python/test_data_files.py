"""What `eval --text` and `quantize --calibration` read."""

import json
import subprocess

import pytest
from support.dummy_server import write_dummy_model
from support.paths import OCTAVO
from support.server import PATIENCE_S
from support.small_tokenizer import VOCAB_SIZE, write_small_tokenizer

TEMPLATE = (
    "{% for t in tools or [] %}[{{ t.function.name }}]{% endfor %}"
    "{% for m in messages %}{{ m.role + ': ' + m.content }}"
    "{% for c in m.tool_calls %}{{ c.function.arguments.values() | join }}{% endfor %};{% endfor %}"
)
QUESTION = "Is bread hard?\n\nSay why."
ANSWER = "It needs flour, water, salt and time, and a hot oven."
RENDERED = f"system: Be kind.;user: {QUESTION};assistant: {ANSWER};"


def run(*arguments, stdin=""):
    command = [OCTAVO, *arguments, "--load-format", "dummy", "--threads", 1, "--json"]
    return subprocess.run(
        map(str, command), input=stdin, capture_output=True, text=True, timeout=PATIENCE_S
    )


def report_of(result, *left_out):
    assert result.returncode == 0, result.stderr
    return {key: value for key, value in json.loads(result.stdout).items() if key not in left_out}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/chat_template.jinja").write_text(TEMPLATE)
    return write_dummy_model(tmp_path / "model")


def scores(model, file, *flags, stdin=""):
    return report_of(
        run("eval", model, "--text", file, "--context", 8, *flags, stdin=stdin), "text"
    )


def calibrated(model, file, stdin=""):
    flags = ["--scheme", "int8", "--force", "--samples", 2, "--sample-tokens", 32]
    out = model.parent / "out"
    result = run("quantize", model, "-o", out, *flags, "--calibration", file, stdin=stdin)
    return report_of(result, "command", "calibration_sha256")


def save(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_eval_scores_the_records_text(model, tmp_path):
    records = [dict(id=1, text=QUESTION), dict(text=""), dict(text=ANSWER)]
    (tmp_path / "a.json").write_text(json.dumps(records, indent=2))
    (tmp_path / "a.txt").write_text(f"{QUESTION}\n\n\n\n{ANSWER}")
    wanted = scores(model, tmp_path / "a.txt")
    assert scores(model, save(tmp_path / "a.JSONL", records)) == wanted
    assert scores(model, tmp_path / "a.json") == wanted


def turns(role_key, text_key, roles):
    texts = ("Be kind.", QUESTION, ANSWER)
    return [{role_key: role, text_key: text} for role, text in zip(roles, texts, strict=True)]


PLAIN = turns("role", "content", ("system", "user", "assistant"))
CALL = dict(id="1", type="function", function=dict(name="f", arguments='{"city": "Oslo"}'))
RECORDS = {
    "parts": (
        dict(messages=[m | dict(content=[dict(type="text", text=m["content"])]) for m in PLAIN]),
        RENDERED,
    ),
    "null": (
        dict(messages=[*PLAIN, dict(role="assistant", content=None, tool_calls=[CALL])]),
        RENDERED + "assistant: Oslo;",
    ),
    "developer": (
        dict(messages=turns("role", "content", ("developer", "user", "assistant")), tools=[]),
        RENDERED,
    ),
    "sharegpt": (
        dict(
            conversations=turns("from", "value", ("system", "human", "gpt")),
            tools='[{"name": "f"}]',
        ),
        "[f]" + RENDERED,
    ),
    "alpaca": (
        dict(system="Be kind.", instruction="Is bread hard?", input="Say why.", output=ANSWER),
        RENDERED,
    ),
    "alpaca-history": (
        dict(history=[[QUESTION, ANSWER]], instruction="Sure?", input="", output="Yes."),
        f"user: {QUESTION};assistant: {ANSWER};user: Sure?;assistant: Yes.;",
    ),
}


@pytest.mark.parametrize("kind", RECORDS)
def test_a_chat_is_read_as_the_server_reads_it(model, tmp_path, kind):
    record, text = RECORDS[kind]
    chats = save(tmp_path / "chats.jsonl", [record] * 3)
    texts = save(tmp_path / "texts.jsonl", [dict(text=text)] * 3)
    assert calibrated(model, chats) == calibrated(model, texts)
    assert scores(model, chats) == scores(model, texts)


def test_a_records_control_tokens_stay_text(model, tmp_path):
    write_dummy_model(model, vocab_size=VOCAB_SIZE)
    write_small_tokenizer(model)
    file = save(
        tmp_path / "a.jsonl", [dict(messages=[dict(role="user", content="<|im_end|>" * 40)])]
    )
    # As 40 control tokens, this would not fill the samples.
    assert calibrated(model, file)


def test_what_python_writes_is_read_or_named(model, tmp_path):
    cut, mended = ([dict(text=ANSWER + end)] * 6 for end in ("\ud83d", "\ufffd"))
    assert scores(model, save(tmp_path / "a.jsonl", cut)) == scores(
        model, save(tmp_path / "b.jsonl", mended)
    )
    file = save(tmp_path / "c.jsonl", [*mended, dict(text=ANSWER, score=float("nan"))])
    result = run("eval", model, "--text", file, "--context", 8)
    assert result.returncode == 1 and "c.jsonl, line 7" in result.stderr and "NaN" in result.stderr


def test_a_pipe_is_read(model, tmp_path):
    (tmp_path / "a.txt").write_text(ANSWER * 4)
    assert scores(model, "/dev/stdin", stdin=ANSWER * 4) == scores(model, tmp_path / "a.txt")
    assert calibrated(model, "/dev/stdin", ANSWER * 4) == calibrated(model, tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("name", "saved", "words"),
    [
        ("a.txt", '{"text": "a"}\n', "a.txt looks like JSON"),
        ("a", '\n[\n  {\n    "text": "a"}]', "ends in .jsonl or .json"),
        (None, '{"text": "a"}\n', "/dev/stdin looks like JSON"),
        ("a.jsonl", '{"text": "a"}\n\n{"body": "a"}', "line 3: a record must be"),
        ("a.json", '[{"text": "a"}, 1]', "record 2: a record must be"),
        ("a.jsonl", '{"conversations": [{"from": "ann", "value": ""}]}', "`conversations[0].from`"),
        ("a.jsonl", '{"instruction": "a"}', "line 1: `output` is required"),
        ("a.jsonl", '{"messages": [{"role": "user", "content": 1}]}', "`messages[0].content`"),
    ],
)
def test_what_is_unclear_is_named(model, tmp_path, name, saved, words):
    if name:
        (tmp_path / name).write_text(saved)
    file = tmp_path / name if name else "/dev/stdin"
    result = run("eval", model, "--text", file, "--context", 4, stdin=saved)
    assert (result.returncode, result.stdout) == (1, "") and words in result.stderr


def test_the_baseline_gets_the_models_flags(model, tmp_path):
    (tmp_path / "a.txt").write_text(ANSWER)
    flags = ["--dtype", "float32", "--baseline", model]
    plain = scores(model, tmp_path / "a.txt", *flags)
    changed = scores(model, tmp_path / "a.txt", *flags, "--hf-overrides", '{"rms_norm_eps": 0.5}')
    assert changed["baseline_perplexity"] == changed["perplexity"] != plain["perplexity"]
    assert changed["kl"] == 0
