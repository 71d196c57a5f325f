"""`octavo bench`, against a mock server and against Octavo's own."""

import hashlib
import json
import os
import re
import shlex
import socket
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support.dummy_server import CONFIG, TEMPLATE, serve_dummy, write_dummy_model
from support.mock_openai import THINKING_S, mock_server
from support.paths import OCTAVO, ROOT
from support.server import PATIENCE_S

# Written by the release that introduced each version. They are never renewed.
RECORD = ROOT / "tests/bench/samples/record-v1.json"
BASELINE = ROOT / "tests/bench/samples/baseline-v1.json"
SMALL = ["--prompt-tokens", 40, "--output-tokens", 12, "--repeats", 1]
DUMMY = ["--load-format", "dummy", "--threads", 1]
KEY = "sk-not-for-any-record"
GATE_FAILED = 3


def bench(*arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if "API_KEY" not in name}
    return subprocess.run(
        [OCTAVO, "bench", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        env=environment | {"HF_HUB_OFFLINE": "1"} | variables,
    )


def record_of(*arguments, status=0, **variables):
    result = bench(*arguments, "--json", **variables)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def gates_with(status, record):
    return [gate["name"] for gate in record["gates"]["results"] if gate["status"] == status]


def error_of(*arguments, status=1, **variables):
    result = bench(*arguments, **variables)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    return result.stderr.splitlines()[-1]


def test_default_workload_and_gates():
    with mock_server() as mock:
        record = record_of("--url", mock.url + "/v1")
    assert [body["max_tokens"] for body in mock.streams] == [32, 512, 512, 512, 512]
    assert all(body["temperature"] == 0 and body["ignore_eos"] for body in mock.streams)
    assert len({body["prompt"].split()[0] for body in mock.streams}) == 5
    assert [record[key] for key in ("promptTokens", "outputTokens", "batchSize")] == [512, 512, 1]
    assert record["tokSOut"] == pytest.approx(sum(r["tokSOut"] for r in record["runs"]) / 4)
    assert (record["engine"]["engineName"], record["contextLength"]) == ("mockery", 10000)
    assert record["limits"] is record["peakRamGb"] is record["engineFlags"]["prefixCaching"] is None

    gates = record["gates"]
    assert (gates["status"], gates["needleFillerTokens"]) == ("passed", 8192)
    assert gates_with("skipped", record) == ["hashParity"] and len(gates["results"]) == 7
    assert gates["hashes"]["copy"] == hashlib.sha256(b"lantern orbit pepper").hexdigest()
    assert [body["max_tokens"] for body in mock.chats[:12]] == [8, 16, 16, 64] + [32] * 8
    assert all(body["chat_template_kwargs"] == {"enable_thinking": False} for body in mock.chats)
    before, after = mock.chats[-1]["messages"][0]["content"].split("The secret code is")
    assert len(before) == pytest.approx(len(after), rel=0.01)


@pytest.mark.parametrize("tokenize_field", ["prompt", "content", None])
def test_formulas_hold_when_a_chunk_has_several_tokens(tokenize_field):
    with mock_server(tokens_per_chunk=5, tokenize_field=tokenize_field) as mock:
        record = record_of("--url", mock.url, *SMALL, "--no-gates")
    (run,) = record["runs"]
    assert (run["promptTokens"], run["outputTokens"], run["firstChunkTokens"]) == (40, 12, 5)
    first_s, end_s = run["ttftMs"] / 1000, 12 / run["tokSEndToEnd"]
    assert first_s >= THINKING_S, "an empty chunk was taken for the first token"
    assert record["tokSOut"] == pytest.approx((12 - 5) / (end_s - first_s), rel=0.01)
    assert record["tokSTotal"] == pytest.approx((40 + 12) / end_s, rel=0.01)
    assert record["gates"]["status"] == "skipped" and "were not run" in record["notes"]
    assert mock.chats == []


@pytest.mark.parametrize(
    ("fault", "gate"),
    [
        ("ok", "canaries"),
        ("arithmetic", "canaries"),
        ("copy", "copyPhrase"),
        ("json value", "json"),
        ("json syntax", "json"),
        ("unstable", "repeatStability"),
        ("load", "sameUnderLoad"),
        ("needle", "needle"),
        ("drift", "hashParity"),
    ],
)
def test_each_gate_fails_alone(fault, gate, tmp_path):
    flags = ["--baseline", BASELINE] if gate == "hashParity" else []
    with mock_server(fault=fault) as mock:
        result = bench("--url", mock.url, *SMALL, *flags, "-o", tmp_path / "record.json")
    record = json.loads((tmp_path / "record.json").read_text())
    assert gates_with("failed", record) == [gate]
    assert record["gates"]["status"] == "failed" and f"Gates failed: {gate}." in record["notes"]
    assert result.returncode == GATE_FAILED and f"gates failed: {gate}." in result.stderr
    assert re.search(rf"{gate} +failed +\S", result.stdout)


def test_refused_chats_fail_the_gates_but_keep_the_speeds(tmp_path):
    with mock_server(fault="no chat") as mock:
        record = record_of("--url", mock.url, *SMALL, "--baseline", BASELINE, status=GATE_FAILED)
        saving = bench("--url", mock.url, *SMALL, "--save-baseline", tmp_path / "baseline.json")
    assert len(gates_with("failed", record)) == 7 and record["tokSOut"] > 0
    assert "no chat template" in record["gates"]["results"][0]["detail"]
    assert saving.returncode == GATE_FAILED and "no baseline was saved" in saving.stderr
    assert list(tmp_path.iterdir()) == []


def test_first_baseline_still_passes_and_is_still_what_is_written(tmp_path):
    saved = tmp_path / "baseline.json"
    with mock_server() as mock:
        record = record_of(
            "--url", mock.url, *SMALL, "--baseline", BASELINE, "--save-baseline", saved
        )
    assert len(gates_with("passed", record)) == 7
    assert json.loads(saved.read_text()) == json.loads(BASELINE.read_text())


@pytest.mark.parametrize(
    ("fault", "compared"), [("drift", True), ("unstable", False), ("arithmetic", False)]
)
def test_a_failed_run_never_replaces_a_baseline(fault, compared, tmp_path):
    saved = tmp_path / "baseline.json"
    saved.write_bytes(BASELINE.read_bytes())
    flags = ["--baseline", saved] if compared else []
    with mock_server(fault=fault) as mock:
        result = bench("--url", mock.url, *SMALL, *flags, "--save-baseline", saved)
    assert saved.read_bytes() == BASELINE.read_bytes()
    assert result.returncode == GATE_FAILED and str(saved) in result.stderr


@pytest.mark.parametrize(
    ("fault", "flags", "is_saved"),
    [("arithmetic", [], True), ("unstable", [], False), ("drift", ["--baseline", BASELINE], False)],
)
def test_a_first_baseline_may_hold_wrong_answers_but_no_changing_ones(
    fault, flags, is_saved, tmp_path
):
    with mock_server(fault=fault) as mock:
        bench("--url", mock.url, *SMALL, *flags, "--save-baseline", tmp_path / "new.json")
    assert (tmp_path / "new.json").exists() == is_saved


def test_a_file_is_replaced_only_by_one_of_its_kind_and_keeps_its_mode(tmp_path):
    files = {flag: tmp_path / flag.strip("-") for flag in ("--output", "--html", "--save-baseline")}
    notes = tmp_path / "notes.txt"
    notes.write_text("A thesis.")
    for path in files.values():
        path.touch(mode=0o600)
    with mock_server() as mock:
        for _ in range(2):
            record_of("--url", mock.url, *SMALL, *(word for pair in files.items() for word in pair))
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        for flag, own in files.items():
            for other in before.keys() - {own}:
                assert "holds something else" in error_of("--url", mock.url, *SMALL, flag, other)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert all(before[path] and path.stat().st_mode & 0o777 == 0o600 for path in files.values())


@pytest.mark.parametrize("tokenize_field", ["prompt", None])
@pytest.mark.parametrize(("stated", "least"), [(True, 1350), (False, 1000)])
def test_needle_shortens_to_fit_the_context(stated, least, tokenize_field):
    with mock_server(context=1500, states_context=stated, tokenize_field=tokenize_field) as mock:
        record = record_of("--url", mock.url, *SMALL, "--baseline", BASELINE)
    assert least <= record["gates"]["needleFillerTokens"] < 1500
    assert "the needle is left out" in record["gates"]["results"][-1]["detail"]


def test_needle_is_skipped_in_a_context_too_short_for_it():
    with mock_server() as mock:
        record = record_of("--url", mock.url, *SMALL, "--max-model-len", 128)
    assert gates_with("skipped", record) == ["needle", "hashParity"]


def test_streams_of_a_level_are_open_together():
    with mock_server(lone_streams=3, together=16) as mock:
        flags = ["--repeats", 2, "--concurrency", "16,1,16", "--no-gates"]
        alone, busy = record_of("--url", mock.url, *SMALL, *flags)["levels"]
    assert [(one["concurrency"], one["requests"]) for one in (alone, busy)] == [(1, 2), (16, 32)]
    assert busy["throughputOut"] == pytest.approx(32 * 12 / busy["seconds"], rel=0.01)
    for latency in (busy["ttftMs"], busy["itlMs"]):
        assert latency["p50"] <= latency["p90"] <= latency["p99"]
    assert len({body["prompt"] for body in mock.streams}) == 35


def test_other_work_than_was_asked_for_is_noted():
    with mock_server(strict=True, fault="cached") as mock:
        record = record_of("--url", mock.url, *SMALL)
    assert (record["outputTokens"], record["prefillTokens"]) == (5, 16)
    assert "An output had 5 tokens, not 12. The server had 16 tokens" in record["notes"]
    assert record["tokSPrefill"] == pytest.approx(24_000 / record["ttftMs"], rel=0.01)


@pytest.mark.parametrize("source", [("--api-key", KEY), ("--api-key-env", "ITS_KEY")])
def test_key_is_sent_and_never_shown(source, tmp_path):
    flags = list(source)
    for flag in ("--output", "--html", "--save-baseline"):
        flags += [flag, tmp_path / flag.strip("-")]
    with mock_server(key=KEY, fault="echo") as mock:
        result = bench("--url", mock.url, *SMALL, *flags, ITS_KEY=KEY)
    assert result.returncode == GATE_FAILED and "Your key is [key]" in result.stdout
    texts = [result.stdout, result.stderr, *(file.read_text() for file in tmp_path.iterdir())]
    assert len(texts) == 5 and KEY not in "".join(texts)


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "VLLM_API_KEY"])
def test_a_key_for_another_server_is_not_sent(variable):
    with mock_server() as mock:
        record_of("--url", mock.url, *SMALL, "--no-gates", **{variable: KEY})
    assert mock.authorizations == {""}


def test_a_proxy_of_plain_http_never_sees_the_key():
    with mock_server(key=KEY) as mock, mock_server() as proxy:
        # libcurl itself resolves this name to loopback.
        url = mock.url.replace("127.0.0.1", "mock.localhost")
        variables = {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        record_of("--url", url, *SMALL, "--no-gates", "--api-key", KEY, **variables)
        assert proxy.authorizations == set()
        bench("--url", url, *SMALL, "--no-gates", **variables)
        assert proxy.authorizations == {""}


def test_a_redirect_is_not_followed():
    with mock_server() as other, mock_server(key=KEY, moved_to=other.url) as mock:
        assert "with 307" in error_of("--url", mock.url, "--api-key", KEY)
    assert other.authorizations == set()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "another"}, "401: 'Incorrect key: Bearer [key]'. Give its key in --api-key"),
        ({"fault": "stream error"}, r"is an error: 'The engine died.\x0a[key]'"),
        ({"fault": "not json"}, """is not valid JSON: '"Bearer [key]'"""),
        ({"fault": "no usage"}, "stream_options.include_usage"),
        ({"fault": "bad usage"}, "'usage.completion_tokens' is \"many\""),
        ({"tokens_per_chunk": 100}, "all of its 12 tokens in the first chunk"),
        ({"context": 50}, "do not fit the context of 50. Lower --prompt-tokens"),
    ],
)
def test_a_faulty_server_gets_a_message_and_no_record(options, message, tmp_path):
    with mock_server(**{"key": KEY} | options) as mock:
        flags = ["--api-key", KEY, "-o", tmp_path / "record.json"]
        assert message in error_of("--url", mock.url, *SMALL, *flags)
    assert list(tmp_path.iterdir()) == []


def test_a_port_that_is_closed_or_silent_gets_a_message():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        assert f"{url} gave no whole answer" in error_of("--url", url)
        with mock_server() as mock:
            record_of("--url", mock.url, *SMALL, "--no-gates", http_proxy=url, no_proxy="")
        port.listen()
        assert "too slow" in error_of("--url", url, "--timeout", 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Name a model, a server with --url, or saved records"),
        ("--url HOST", "--url: expected an HTTP or HTTPS address"),
        ("--url http://HOST -q int8", "--quantization is for Octavo's own server"),
        ("--url http://HOST --profile", "--profile is for Octavo's own server"),
        ("m --api-key k", "--api-key needs --url"),
        ("--url http://HOST --api-key-env NO_API_KEY", "names a variable that is unset or empty"),
        ("--url http://HOST --api-key k --api-key-env HF_HUB_OFFLINE", "both give the key"),
        ("m --concurrency 1,,4", "--concurrency takes a whole number from 1 to 256, not ''"),
        ("m --output-tokens 1", "--output-tokens must be at least 2"),
        ("m --enable-prefix-caching", "is always off in a benchmark"),
        ("m --no-gates --baseline b", "excludes --no-gates"),
        ("m --json --compare a", "excludes --compare"),
        ("m --baseline b -o ./b", "Two flags name ./b"),
        ("--compare a b --html a", "Two flags name a"),
        ("--compare a b --repeats 2", "--repeats needs a model or --url"),
    ],
)
def test_mistakes_in_the_command_line(line, message):
    with mock_server() as mock:
        words = line.replace("HOST", mock.url.removeprefix("http://")).split()
        assert message in error_of(*words, status=2)


def edited(sample, path, **changes):
    path.write_text(json.dumps(json.loads(sample.read_text()) | changes))
    return path


def test_bad_files_are_refused_before_any_request(tmp_path):
    (tmp_path / "cut").write_text(RECORD.read_text()[:300])
    newer = "'formatVersion' is 2. This release reads up to version 1"
    cases = [
        ("--compare", edited(RECORD, tmp_path / "a", formatVersion=2), newer),
        ("--baseline", edited(BASELINE, tmp_path / "b", formatVersion=2), newer),
        ("--compare", BASELINE, 'Expected "octavo-bench-record"'),
        ("--baseline", RECORD, "as `octavo bench --save-baseline FILE` writes it"),
        ("--compare", edited(RECORD, tmp_path / "c", tokSOut=None), "'tokSOut' is null"),
        ("--compare", edited(RECORD, tmp_path / "d", runs=[{"tokSOut": "x"}]), 'is "x"'),
        ("--baseline", edited(BASELINE, tmp_path / "e", hashes={}), "'hashes.ok' is missing"),
        ("--compare", tmp_path / "cut", "not valid JSON"),
        ("--output", tmp_path / "missing/record.json", "cannot write the file"),
        ("--html", tmp_path, "not a plain file"),
    ]
    with mock_server() as mock:
        for flag, path, message in cases:
            error = error_of("--url", mock.url, flag, path)
            assert error.startswith(f"error: {path}: ") and message in error
    assert mock.streams == []


def test_first_record_is_compared_however_it_was_saved(tmp_path):
    record = json.loads(RECORD.read_text())
    faster = record | {"tokSOut": 2 * record["tokSOut"], "outputTokens": 7, "laterKey": [1]}
    text = json.dumps(faster, indent=1).replace("\n", "\r\n")
    (tmp_path / "faster.json").write_text(text, encoding="utf-16")
    result = bench("--compare", RECORD, tmp_path / "faster.json")
    assert result.returncode == 0 and re.search(r"record-v1 +faster\n", result.stdout)
    first, second = re.search(r"Decode, tokens/s +(\S+) +(\S+) \(2.00x\)", result.stdout).groups()
    assert [float(first), float(second) / 2] == pytest.approx([record["tokSOut"]] * 2, rel=0.01)
    assert "The workloads differ" in result.stdout
    for title in ("The machine's limits", "Concurrency", "Profile", "Gates"):
        assert f"\n{title}" in result.stdout


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def test_report_has_plots_and_keeps_users_text_as_text(tmp_path):
    markup = "\"><img src=x onerror='a'>&amp;"
    other = edited(RECORD, tmp_path / f"{markup}.json", notes=markup)
    with mock_server(name=markup + "\x1b[2J") as mock:
        flags = ["--concurrency", "1,2", "--html", tmp_path / "report.html", "--no-gates"]
        result = bench("--url", mock.url, *SMALL, *flags, "--compare", RECORD, other)
    assert result.returncode == 0 and "\x1b" not in result.stdout
    page = Page(tmp_path / "report.html")
    assert page.tags.count("svg") == 8 and markup + r"\x1b[2J" in page.text
    assert "this run: the quality gates were not run" in page.text
    assert not {"script", "img", "link", "a"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes
    assert not re.search(r"url\(|@import", page.text)


def key_paths(value, prefix=""):
    if isinstance(value, list):
        return key_paths(value[0], prefix)
    items = value.items() if isinstance(value, dict) else []
    return {prefix}.union(*(key_paths(item, f"{prefix}.{key}") for key, item in items))


def mean_cache_bytes(record):
    """By `octavo inspect`, under the flags of the record's own command."""
    flags = shlex.split(record["engineFlags"]["commandSnippet"])[2:-1]
    result = subprocess.run([OCTAVO, "inspect", *flags, "--json"], capture_output=True, check=True)
    positions = record["promptTokens"] + record["outputTokens"] / 2
    return positions * json.loads(result.stdout)["memory"]["kv_bytes_per_token"]


def test_local_model_is_served_measured_and_profiled(tmp_path):
    # Most of its tokens have no text.
    folder = tmp_path / "it's"
    folder.mkdir()
    model = write_dummy_model(folder, vocab_size=4096)
    flags = [*DUMMY, "-q", "int8", "--max-model-len", 600, "--chat-template", TEMPLATE]
    more = ["--hf-token", KEY, "--profile", "--concurrency", 3]
    record = record_of(model, *SMALL, *flags, *more, status=GATE_FAILED)
    assert key_paths(json.loads(RECORD.read_text())) <= key_paths(record)
    assert KEY not in json.dumps(record)
    assert [record[key] for key in ("promptTokens", "outputTokens", "prefillTokens")] == [40, 12, 0]
    assert gates_with("passed", record) == ["repeatStability", "sameUnderLoad"]
    assert 0.001 < record["peakRamGb"] < record["hardware"]["ramGb"]
    assert record["engine"]["engineName"] == "octavo" and record["hardware"]["threads"] == 1

    command = shlex.split(record["engineFlags"]["commandSnippet"])
    assert command[:3] == ["octavo", "serve", str(model)] and TEMPLATE in command
    assert command[-1] == "--no-enable-prefix-caching"
    hidden, mlp = CONFIG["hidden_size"], CONFIG["intermediate_size"]
    weights = CONFIG["num_hidden_layers"] * hidden * (4 * hidden + 3 * mlp) + 4096 * hidden
    assert record["limits"]["decodeBytesPerToken"] == weights + mean_cache_bytes(record)
    assert record["limits"]["readGbS"] > 0

    profile = {time["operation"]: time for time in record["profile"]}
    for name in ("linear 64 to 192", "attention", "linear 96 to 64", "linear 64 to 4096"):
        assert profile[name]["prefillMs"] > 0 and profile[name]["decodeMsPerToken"] > 0


def test_a_hybrid_is_charged_for_its_chosen_experts_and_its_state(tmp_path):
    delta = {"num_key_heads": 1, "num_value_heads": 2, "key_head_dim": 16, "value_head_dim": 8}
    model = write_dummy_model(
        tmp_path,
        model_type="qwen3_5_moe_text",
        num_hidden_layers=2,
        full_attention_interval=2,
        num_key_value_heads=1,
        head_dim=32,
        num_experts=7,
        num_experts_per_tok=3,
        moe_intermediate_size=24,
        shared_expert_intermediate_size=40,
        **{f"linear_{name}": size for name, size in delta.items()},
    )
    record = record_of(model, *SMALL, *DUMMY, "--no-gates", "--profile")
    # In rows of the hidden size.
    delta_net, attention = (2 * 16 + 2 * 16) + 4 + 16, (2 * 64 + 2 * 32) + 64
    experts = 7 + 1 + 3 * (3 * 24 + 40)
    weights = 64 * (delta_net + attention + 2 * experts + 256)
    state = 2 * 16 * 8
    assert record["limits"]["decodeBytesPerToken"] == 2 * weights + 4 * state + mean_cache_bytes(
        record
    )
    assert record["model"]["isMoE"] and record["model"]["family"] == "Qwen"
    assert {"delta_net", "experts"} <= {time["operation"] for time in record["profile"]}


def test_octavo_is_measured_by_url_with_no_help_from_its_prefix_cache():
    with serve_dummy("--api-key", KEY) as server:
        flags = ["--prompt-tokens", 100, "--repeats", 3, "--no-gates", "--api-key-env", "ITS_KEY"]
        record = record_of("--url", server.url, *SMALL, *flags, ITS_KEY=KEY)
        assert "404" in error_of("other", "--url", server.url, "--api-key", KEY)
    assert [(run["promptTokens"], run["prefillTokens"]) for run in record["runs"]] == [(100, 0)] * 3
    assert (record["model"]["hfId"], record["server"]) == ("tiny", server.url)


def test_decode_is_plain_unless_the_output_says_that_drafts_were_on(tmp_path):
    model = [write_dummy_model(tmp_path), *DUMMY, "--output-tokens", 200]
    flags = ["--prompt-tokens", 40, "--repeats", 1, "--no-gates", "--json"]
    plain, drafted = bench(*model, *flags), bench(*model, *flags, "--speculation")
    assert plain.returncode == 0 and "drafts" not in plain.stderr
    assert " --no-speculation" in plain.stdout and '--no-speculation"' not in drafted.stdout
    assert "checked drafts" in drafted.stderr
    with serve_dummy() as server:
        assert "checked drafts" in bench("--url", server.url, *model[-2:], *flags).stderr


def test_a_model_that_does_not_load_gets_the_servers_own_message(tmp_path):
    assert "tokenizer.json is missing" in error_of(write_dummy_model(tmp_path), "--threads", 1)


def test_server_ends_with_a_killed_benchmark(tmp_path):
    command = [OCTAVO, "bench", write_dummy_model(tmp_path), *DUMMY, "--repeats", 1000]
    with subprocess.Popen(map(str, command), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Warming up" in line)
        child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
        assert child.isdigit()
        process.kill()
        # The server holds the other end of this pipe for as long as it lives.
        process.communicate(timeout=PATIENCE_S)


def test_example_in_the_help_is_accepted(tmp_path):
    example = shlex.split(bench("--help").stdout.partition("Example:")[2])
    assert example[:2] == ["octavo", "bench"]
    missing = tmp_path / "missing.json"
    assert str(missing) in error_of(*example[2:], "--baseline", missing)
