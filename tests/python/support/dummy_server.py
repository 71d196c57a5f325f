"""A server of a tiny model with random weights and byte tokens. It starts at once."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.server import reply_on, send, serve, wait_until

CONFIG = {
    "model_type": "llama",
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 32768,
    "eos_token_id": None,
}
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
SMALL = {"prompt": "Hello", "max_tokens": 4, "temperature": 0}
# Hours of work, so whatever waits behind it stays there until it is cancelled.
ENDLESS = {"prompt": "a", "max_tokens": 32000, "n": 500}


def write_dummy_model(folder, **config):
    (Path(folder) / "config.json").write_text(json.dumps(CONFIG | config))
    return folder


@contextmanager
def serve_dummy(*flags, name="tiny", **popen_options):
    """Its model has no stop token."""
    usual = ["--load-format", "dummy", "--threads", 1, "--chat-template", TEMPLATE]
    with tempfile.TemporaryDirectory() as folder:
        write_dummy_model(folder)
        with serve(folder, *usual, "--served-model-name", name, *flags, **popen_options) as one:
            yield one


@contextmanager
def open_requests(server):
    """A plain request and a stream, both running."""
    body = ENDLESS | {"n": 16}
    with send(server, body) as plain, send(server, body | {"stream": True}) as streamed:
        stream = reply_on(streamed)
        assert stream.readline().startswith(b"data: ")
        wait_until(lambda: server.metric("vllm:num_requests_running") == 32)
        yield plain, stream


def assert_both_fail(plain, stream):
    assert b'data: {"error":' in stream.read()
    reply = reply_on(plain)
    assert reply.status == 500 and "stopped" in json.load(reply)["error"]["message"]
