"""Downloads from a mock hub, into a cache that huggingface_hub shares."""

import json
import os
import random
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from support.checkpoint_tool import TOOL, refusal_of, report_of, run_tool
from support.mock_hub import REPO, MockHub, Reply, etag_of
from support.models import SMOLLM_135M
from support.paths import OCTAVO
from support.server import serve

CONFIG, GENERATION, WEIGHTS = "config.json", "generation_config.json", "model.safetensors"
FILES = {
    CONFIG: b'{"model_type": "llama"}',
    WEIGHTS: random.Random(1).randbytes(300_000),
    "sub folder/a#b.txt": b"nested",
    "empty.txt": b"",
}
ETAG = etag_of(WEIGHTS, FILES[WEIGHTS])
TOKEN = "hf_made_up_for_tests"
both_kinds = pytest.mark.parametrize("hub", [False, True], ids=["hub", "mirror"], indirect=True)


@pytest.fixture
def hub(request):
    hub = MockHub(mirror=getattr(request, "param", False))
    hub.push(FILES)
    yield hub
    hub.close()


@pytest.fixture
def env(hub, tmp_path):
    """Nothing of the user's own settings, token or cache."""
    return {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


@pytest.fixture
def blob(cache):
    path = cache / "models--acme--tiny/blobs" / ETAG
    path.parent.mkdir(parents=True)
    return path


@pytest.fixture
def dead_port():
    """A socket of our own that nobody answers on, and its URL."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved, f"http://127.0.0.1:{reserved.getsockname()[1]}"


def fetch(env, name=WEIGHTS, model=REPO):
    return Path(report_of("find", model, name, env=env)[name]).read_bytes()


def refused(env, model=REPO):
    return refusal_of("find", model, WEIGHTS, env=env)


def is_transfer(request):
    return request.server == "storage" and request.method == "GET"


def ranges(hub):
    return [request.headers.get("Range") for request in hub.requests if is_transfer(request)]


def on_transfers(hub, change):
    hub.tamper = lambda request, reply: change(reply) if is_transfer(request) else None


def layout(cache):
    """Every file and link that makes up the cached repository."""
    folder = cache / "models--acme--tiny"
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


@both_kinds
def test_the_cache_equals_huggingface_hubs(hub, env, cache, tmp_path):
    from huggingface_hub import hf_hub_download, scan_cache_dir

    paths = report_of("find", REPO, *FILES, env=env)
    for name, data in FILES.items():
        assert Path(paths[name]).read_bytes() == data
        assert hf_hub_download(REPO, name, cache_dir=cache, local_files_only=True) == paths[name]
        hf_hub_download(REPO, name, cache_dir=tmp_path / "theirs", endpoint=hub.url, token=False)
    assert layout(cache) == layout(tmp_path / "theirs")
    assert not scan_cache_dir(cache).warnings

    hub.requests.clear()
    assert fetch(env | {"HF_HUB_CACHE": str(tmp_path / "theirs")}) == FILES[WEIGHTS]
    assert {request.method for request in hub.requests} == {"HEAD"}


@both_kinds
def test_a_cached_model_costs_one_lookup_and_a_pinned_one_none(hub, env, cache):
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache

    names = [CONFIG, WEIGHTS, "absent.json"]
    first = report_of("find", REPO, *names, env=env)
    assert first["absent.json"] is None
    assert try_to_load_from_cache(REPO, "absent.json", cache_dir=cache) is _CACHED_NO_EXIST
    hub.requests.clear()
    assert report_of("find", f"{REPO}@{hub.refs['main']}", *names, env=env) == first
    assert not hub.requests
    assert report_of("find", REPO, *names, env=env) == first
    assert [request.path.split("/")[-1] for request in hub.requests] == [CONFIG] * (2 - hub.mirror)


@both_kinds
def test_a_sharded_model_loads_without_its_stray_files(hub, env, tiny_qwen3_sharded):
    files = {path.name: path.read_bytes() for path in tiny_qwen3_sharded.iterdir()}
    hub.push(files | {"consolidated.safetensors": b"junk"})
    assert report_of("load", REPO, env=env) == report_of("load", tiny_qwen3_sharded)
    assert not any("consolidated" in request.path for request in hub.requests)


def test_revisions(hub, env):
    first = hub.refs["main"]
    assert fetch(env) == FILES[WEIGHTS]
    hub.push(FILES | {WEIGHTS: b"proposed"}, ref="refs/pr/1")
    hub.push(FILES | {WEIGHTS: b"newer"})
    for each in (env, env | {"HF_HUB_OFFLINE": "1"}):
        assert fetch(each) == b"newer"
        assert fetch(each, model=f"{REPO}@refs/pr/1") == b"proposed"
        assert fetch(each, model=f"{REPO}@{first}") == FILES[WEIGHTS]


def test_a_push_during_a_run_mixes_no_commits(hub, env):
    def push(request, reply):
        hub.push(FILES | {WEIGHTS: b"newer"})

    hub.tamper = push
    assert fetch(env) == FILES[WEIGHTS]


def test_a_new_commit_reuses_unchanged_files(hub, env):
    fetch(env)
    hub.push(FILES | {"README.md": b"new"})
    assert fetch(env) == FILES[WEIGHTS]
    assert ranges(hub) == [None]


def test_the_listing_is_read_through_its_pages(env):
    assert report_of("list", REPO, env=env) == list(FILES)


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        (dict(XDG_CACHE_HOME="~/x"), "x/huggingface/hub"),
        (dict(XDG_CACHE_HOME="~/x", HF_HOME="~/h"), "h/hub"),
        (dict(HF_HOME="~/h", HUGGINGFACE_HUB_CACHE="~/old"), "old"),
        (dict(HF_HUB_CACHE="~/new", HUGGINGFACE_HUB_CACHE="~/old"), "new"),
    ],
)
def test_where_the_cache_is(env, tmp_path, variables, folder):
    path = report_of("find", REPO, CONFIG, env=env | variables)[CONFIG]
    assert path.startswith(f"{tmp_path / folder}/models--acme--tiny/")


def test_a_dropped_transfer_goes_on_where_it_stopped(hub, env):
    on_transfers(hub, lambda reply: setattr(reply, "cut_after", 120_000))
    assert fetch(env) == FILES[WEIGHTS]
    assert ranges(hub) == [None, "bytes=120000-", "bytes=240000-"]


def test_a_failed_run_is_resumed_by_the_next(hub, env, blob):
    on_transfers(hub, lambda reply: setattr(reply, "cut_after", 1000 * (reply.status == 200)))
    message = refused(env)
    assert WEIGHTS in message and "network" in message and "secret" not in message
    assert not blob.exists()
    hub.requests.clear()
    on_transfers(hub, lambda reply: None)
    assert fetch(env) == FILES[WEIGHTS]
    assert ranges(hub) == ["bytes=1000-"]
    assert not list(blob.parent.glob("*.incomplete"))


@pytest.mark.parametrize(
    ("left", "expected"),
    [(b"wrong", ["bytes=5-", None]), (bytes(400_000), [None]), (FILES[WEIGHTS], [])],
    ids=["wrong", "too long", "whole"],
)
def test_what_an_earlier_run_left_is_verified(hub, env, blob, left, expected):
    blob.with_suffix(".incomplete").write_bytes(left)
    assert fetch(env) == FILES[WEIGHTS]
    assert ranges(hub) == expected


def test_a_server_without_ranges_starts_over(hub, env, blob):
    blob.with_suffix(".incomplete").write_bytes(FILES[WEIGHTS][:1000])
    on_transfers(hub, lambda reply: Reply(200, body=FILES[WEIGHTS]))
    assert fetch(env) == FILES[WEIGHTS]
    assert len(ranges(hub)) == 1


def test_a_truncated_blob_is_replaced(env, blob):
    blob.write_bytes(b"cut")
    assert fetch(env) == FILES[WEIGHTS]


@pytest.mark.parametrize("hub", [True], indirect=True)
def test_a_file_of_unstated_size(hub, env):
    def hide_size(request, reply):
        if request.method == "HEAD":
            return Reply(302, reply.headers | {"X-Linked-Etag": reply.headers["ETag"]} | where)

    where = {"Location": "/not-followed"}
    hub.tamper = hide_size
    assert fetch(env) == FILES[WEIGHTS]


@both_kinds
@pytest.mark.parametrize("name", [CONFIG, WEIGHTS])
def test_a_corrupt_download_is_discarded(hub, env, cache, name):
    def corrupt(request, reply):
        if reply.body == FILES[name]:
            reply.body = b"?" + reply.body[1:]

    hub.tamper = corrupt
    message = refused(env)
    assert name in message and "checksum" in message
    assert not any(name in path or etag_of(name, FILES[name]) in path for path in layout(cache))


def test_a_longer_body_than_announced_is_stopped(hub, env):
    on_transfers(hub, lambda reply: Reply(200, body=reply.body * 2))
    assert "more bytes" in refused(env)


def test_it_waits_for_huggingface_hubs_lock(hub, env, cache, blob):
    from huggingface_hub.utils import WeakFileLock

    lock = cache / ".locks/models--acme--tiny" / f"{ETAG}.lock"
    lock.parent.mkdir(parents=True)
    with WeakFileLock(lock):
        command = [TOOL, "find", REPO, WEIGHTS]
        process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert b"Waiting for another process" in process.stderr.readline()
        blob.write_bytes(FILES[WEIGHTS])
    process.communicate(timeout=60)
    assert process.returncode == 0
    assert ranges(hub) == []


def test_processes_that_start_together_download_once(hub, env):
    command = [TOOL, "find", REPO, WEIGHTS]
    processes = [subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [process.wait(timeout=60) for process in processes] == [0] * 4
    assert fetch(env) == FILES[WEIGHTS]
    assert ranges(hub) == [None]


@pytest.mark.parametrize("source", ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "login"])
def test_the_token_reaches_the_hub_alone(hub, env, cache, source):
    hub.required_token = TOKEN
    cache.mkdir(parents=True)
    file = cache.parent / ("token" if source == "login" else "elsewhere")
    file.write_bytes(b"\xef\xbb\xbf" + TOKEN.encode() + b"\r\n")
    if source != "login":
        env[source] = str(file) if source == "HF_TOKEN_PATH" else TOKEN
    assert fetch(env) == FILES[WEIGHTS]
    seen = {(request.server, request.headers.get("Authorization")) for request in hub.requests}
    assert seen == {("hub", f"Bearer {TOKEN}"), ("storage", None)}
    assert "gated" in refused(env | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_HUB_CACHE": "~/b"})


def test_a_token_cannot_add_a_header(hub, env):
    message = refused(env | {"HF_TOKEN": f"{TOKEN}\r\nX-Other: 1"})
    assert "HF_TOKEN" in message and TOKEN not in message
    assert not hub.requests


@both_kinds
def test_a_gated_repository(hub, env):
    hub.required_token = "another"
    assert all(word in refused(env) for word in (REPO, "gated", "HF_TOKEN"))
    message = refused(env | {"HF_TOKEN": TOKEN})
    assert "token in use" in message and TOKEN not in message


@both_kinds
def test_a_misspelt_repository_or_revision(env, cache):
    message = refused(env, "acme/tiyn")
    assert all(word in message for word in ("acme/tiyn", "no such folder", "spelling"))
    for revision in ("mian", "a" * 40, "../../up"):
        message = refused(env, f"{REPO}@{revision}")
        assert REPO in message and "revision" in message
    assert not cache.exists()


@pytest.mark.parametrize("path", ["./typo", "/no/such/folder", "a/b/c", "typo/", ""])
def test_a_mistyped_path_asks_no_server(hub, env, tmp_path, path):
    assert f"'{path}': there is no such folder" in refusal_of("load", path, env=env, cwd=tmp_path)
    assert not hub.requests


@both_kinds
@pytest.mark.parametrize("config", [{}, {CONFIG: FILES[CONFIG]}], ids=["alone", "with config"])
@pytest.mark.parametrize(("name", "word"), [("q4.gguf", "GGUF"), ("pytorch_model.bin", "pickle")])
def test_other_formats_are_refused_without_a_download(hub, env, config, name, word):
    hub.push({"README.md": b"", ".gitattributes": b"", name: b"weights"} | config)
    message = refusal_of("load", REPO, env=env)
    assert name in message and word in message
    assert not any(name in request.path for request in hub.requests)


def test_no_network(env, dead_port):
    message = refused(env | {"HF_ENDPOINT": dead_port[1].replace("//", "//user:secret@")})
    assert all(word in message for word in (REPO, dead_port[1], "network"))
    assert "secret" not in message


def test_a_silent_server_times_out(env, dead_port):
    dead_port[0].listen()
    assert "timed out" in refused(env | {"HF_ENDPOINT": dead_port[1], "HF_HUB_ETAG_TIMEOUT": "1"})


def test_a_busy_hub_is_asked_again(hub, env):
    hub.tamper = lambda request, reply: Reply(503) if len(hub.requests) % 3 == 1 else None
    assert fetch(env) == FILES[WEIGHTS]


@pytest.mark.parametrize("status", [None, 200, 401, 429, 503])
def test_the_cache_stands_in_for_an_unavailable_hub(hub, env, dead_port, status):
    expected = report_of("find", REPO, WEIGHTS, env=env)[WEIGHTS]
    hub.requests.clear()
    # A bare 200 is a network's sign-in page.
    hub.tamper = lambda request, reply: Reply(status)
    if status is None:
        env["HF_ENDPOINT"] = dead_port[1]
    result = run_tool("find", REPO, WEIGHTS, env=env)
    assert result.returncode == 0 and expected in result.stdout
    assert "cached copy" in result.stderr
    assert len(hub.requests) <= 1


@pytest.mark.parametrize("switch", [{"HF_HUB_OFFLINE": "Yes"}, {"TRANSFORMERS_OFFLINE": "1"}])
def test_offline_mode(hub, env, switch):
    assert "offline mode" in refused(env | switch)
    fetch(env, CONFIG)
    hub.requests.clear()
    assert fetch(env | switch, CONFIG) == FILES[CONFIG]
    message = refusal_of("load", REPO, env=env | switch)
    assert GENERATION in message and "offline mode" in message
    assert not hub.requests
    assert fetch(env) == FILES[WEIGHTS]


@pytest.fixture
def model_files(hub, tiny_qwen3):
    files = {path.name: path.read_bytes() for path in tiny_qwen3.iterdir()}
    hub.push(files)
    return files


def inspect(model, env):
    return subprocess.run([OCTAVO, "inspect", model], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("name", [GENERATION, "tokenizer_config.json"])
def test_without_the_hub_a_file_that_is_not_cached_is_not_absent(
    model_files, env, cache, dead_port, name
):
    assert inspect(REPO, env).returncode == 0
    (path,) = cache.glob(f"*/snapshots/*/{name}")
    path.unlink()
    for cut_off in ({"HF_HUB_OFFLINE": "1"}, {"HF_ENDPOINT": dead_port[1]}):
        result = inspect(REPO, env | cut_off)
        assert result.returncode == 1 and f"neither has {name}" in result.stderr
        assert result.stderr.endswith(f"{path.parent}\n")
    assert inspect(REPO, env).returncode == 0 and path.exists()


def test_what_is_pulled_is_listed_and_runs_offline(model_files, env, cache):
    def output(*arguments, **more):
        command = [OCTAVO, *arguments]
        return subprocess.run(command, env=env | more, stdout=subprocess.PIPE, check=True).stdout

    assert json.loads(output("list", "--json")) == []
    inspect(REPO, env)
    assert b"qwen3, no weights" in output("list")
    folder = Path(output("pull", REPO).decode().strip())
    assert (folder / WEIGHTS).read_bytes() == model_files[WEIGHTS]
    (model,) = json.loads(output("list", "--json"))
    assert (model["model"], model["path"], model["has_weights"]) == (REPO, str(folder), True)
    assert 0 <= model["size_bytes"] - sum(map(len, model_files.values())) < 100
    offline = env | {"HF_HUB_OFFLINE": "1"}
    with serve(REPO, env=offline) as server:
        server.post("/v1/completions", {"prompt": "a", "max_tokens": 1})


def test_offline_the_caches_of_other_writers_are_enough(hub, model_files, env, cache):
    from huggingface_hub import snapshot_download

    offline = env | {"HF_HUB_OFFLINE": "1"}
    wanted = report_of("load", REPO, env=env)
    assert inspect(REPO, env).returncode == 0
    # Octavo 0.1 looks for no index beside the single file, and Transformers for neither of these.
    for name in ("model.safetensors.index.json", "hf_quant_config.json"):
        (mark,) = cache.glob(f"*/.no_exist/*/{name}")
        mark.unlink()
        assert report_of("load", REPO, env=offline) == wanted

    # This records the list of files instead of marks.
    shutil.rmtree(cache)
    snapshot_download(REPO, cache_dir=cache, endpoint=hub.url, token=False)
    assert not list(cache.glob("*/.no_exist"))
    assert report_of("load", REPO, env=offline) == wanted
    assert inspect(REPO, offline).returncode == 0
    next(cache.glob(f"*/snapshots/*/{GENERATION}")).unlink()
    assert GENERATION in refusal_of("load", REPO, env=offline)


def test_offline_8_bit_weights_need_their_recipe(hub, env, cache, tiny_modelopt):
    hub.push({path.name: path.read_bytes() for path in tiny_modelopt.iterdir()})
    report_of("load", REPO, env=env)
    next(cache.glob("*/snapshots/*/hf_quant_config.json")).unlink()
    assert "hf_quant_config.json" in refusal_of("load", REPO, env=env | {"HF_HUB_OFFLINE": "1"})


@pytest.mark.parametrize(
    ("stage", "busy"),
    [
        ("lookup", Reply(429, {"Retry-After": 2})),
        ("lookup", Reply(429, {"RateLimit": '"resolvers";r=0;t=2'})),
        ("partial cache", Reply(503, {"Retry-After": 2})),
        ("transfer", Reply(503, {"Retry-After": 2})),
    ],
)
def test_a_busy_hub_is_left_alone_for_as_long_as_it_asks(hub, env, stage, busy):
    if stage == "partial cache":
        fetch(env, CONFIG)
    refusals = []

    def tamper(request, reply):
        if stage == "transfer" and not refusals and len(ranges(hub)) < 2:
            reply.cut_after = 1000 if is_transfer(request) else None
        elif not refusals or time.monotonic() < refusals[0] + 2:
            refusals.append(time.monotonic())
            return busy

    hub.tamper = tamper
    result = run_tool("find", REPO, WEIGHTS, env=env)
    assert result.returncode == 0 and "Trying again in 2 s" in result.stderr
    # With a cached copy, the first refusal only ends the look for a newer commit.
    assert len(refusals) == 1 + (stage == "partial cache")
    assert ranges(hub) == ([None] + ["bytes=1000-"] * 2 if stage == "transfer" else [None])
    assert fetch(env) == FILES[WEIGHTS]


def test_a_pause_of_hours_is_reported_instead(hub, env):
    hub.tamper = lambda request, reply: Reply(429, {"Retry-After": 7200})
    assert "Try again in 7200 s" in refused(env)
    assert len(hub.requests) == 1


def test_a_pasted_address_names_its_model_and_revision(hub, env):
    hub.push(FILES | {WEIGHTS: b"proposed"}, ref="refs/pr/1")
    for page in (f"https://huggingface.co/{REPO}", f"hf.co/{REPO}", f"{hub.url}/{REPO}"):
        for rest in ("", "/", "?library=vllm#use", "/tree/main", "/discussions/3"):
            assert fetch(env, model=page + rest) == FILES[WEIGHTS]
        for rest in ("/tree/refs%2Fpr%2F1", "/blob/refs%2Fpr%2F1/config.json"):
            assert fetch(env, model=page + rest) == b"proposed"
    assert "only one" in refused(env, f"hf.co/{REPO}/tree/v1@v2")


def test_other_addresses_and_ollamas_names_are_explained(hub, env, dead_port):
    for model, words in [
        ("llama3.2:1b", "Ollama"),
        ("someone/qwen3:8b-q4_K_M", "Ollama"),
        (f"hf.co/{REPO}:Q4_K_M", "GGUF"),
        (f"hf.co/{REPO}/blob/main/q8.gguf?download=true", "GGUF"),
        (f"hf.co/{REPO}/tree/main/checkpoint-500", "top of its repository"),
        (f"hf.co/datasets/{REPO}", "not a model's page"),
        ("hf.co/acme", "not a model's page"),
        (f"{dead_port[1]}/{REPO}", "HF_ENDPOINT"),
    ]:
        assert words in refused(env, model)
    assert not hub.requests
    assert "Ollama" in refused(env, "llama3.2")


def test_a_lora_adapter_on_the_hub_is_called_one(hub, env):
    hub.push({"adapter_config.json": b"{}", "adapter_model.safetensors": b"weights"})
    assert "LoRA adapter" in refusal_of("load", REPO, env=env)


def test_a_file_larger_than_the_disk_is_refused_at_once(hub, env, cache):
    hub.tamper = lambda request, reply: reply.headers.update(
        {"X-Linked-Size": 10**18} if WEIGHTS in request.path else {}
    )
    message = refused(env)
    assert all(word in message for word in (WEIGHTS, str(cache), "full", "HF_HUB_CACHE"))
    assert ranges(hub) == []


def test_a_disk_that_fills_up_during_a_download(env, blob):
    blob.with_suffix(".incomplete").symlink_to("/dev/full")
    message = refused(env)
    assert all(word in message for word in (str(blob), "disk is full", "HF_HUB_CACHE"))
    assert not blob.exists()


def test_a_cache_that_cannot_be_made(env, tmp_path):
    (tmp_path / "file").touch()
    assert f"{tmp_path}/file" in refused(env | {"HF_HUB_CACHE": "~/file"})


@pytest.mark.parametrize("header", ["X-Repo-Commit", "X-Linked-Etag"])
def test_the_servers_names_cannot_leave_the_cache(hub, env, cache, header):
    hub.tamper = lambda request, reply: reply.headers.update({header: "../../../escaped"})
    assert "valid commit or ETag" in refused(env)
    assert not cache.exists()


def test_bad_redirects(hub, env, tmp_path):
    (tmp_path / "local").write_bytes(FILES[WEIGHTS])
    on_transfers(hub, lambda reply: Reply(302, {"Location": (tmp_path / "local").as_uri()}))
    assert "not HTTP" in refused(env)
    hub.tamper = lambda request, reply: Reply(302, {"Location": request.path})
    assert "loop" in refused(env | {"HF_HUB_CACHE": "~/other"})


def test_certificates_are_checked_against_the_named_bundle(env, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl program")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *options.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    hub = MockHub(tls=tls)
    try:
        hub.push(FILES)
        env["HF_ENDPOINT"] = hub.url
        assert "SSL_CERT_FILE" in refused(env)
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            trusting = env | {name: str(certificate), "HF_HUB_CACHE": f"~/{name}"}
            assert fetch(trusting) == FILES[WEIGHTS]
    finally:
        hub.close()


def test_smollm_loads_from_the_cache_that_huggingface_hub_filled(smollm):
    assert report_of("load", SMOLLM_135M) == report_of("load", smollm)
