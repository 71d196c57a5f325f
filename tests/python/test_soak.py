"""Five waves of a thousand clients on a small cache. For ThreadSanitizer, set OCTAVO_BUILD_DIR."""

import asyncio
import json
import os
import random
import resource
import socket
from collections import Counter
from pathlib import Path

import pytest
from support.dummy_server import serve_dummy
from support.server import PATIENCE_S, post_bytes, wait_until

WAVES = 5
CLIENTS = 1000
# 32 pages of 32 tokens, where one request needs up to 5.
SMALL_CACHE = ["--max-model-len", 160, "--kv-cache-memory-bytes", "512K", "--max-num-seqs", 16]


def make_bodies():
    draw = random.Random(1)
    starts = [draw.choices(range(256), k=draw.randint(1, 80)) for _ in range(12)]
    return [
        {
            "prompt": draw.choice(starts) + draw.choices(range(256), k=draw.randint(0, 20)),
            "max_tokens": draw.randint(1, 50),
            "seed": seed,
            "logprobs": 1,
        }
        for seed in range(60)
    ]


def answer_of(chunks):
    choices = [chunk["choices"][0] for chunk in chunks]
    logprobs = [value for choice in choices for value in choice["logprobs"]["token_logprobs"]]
    return "".join(choice["text"] for choice in choices), logprobs, choices[-1]["finish_reason"]


def chunks_of(payload, stream):
    if not stream:
        return [json.loads(payload)]
    *events, done = [line[6:] for line in payload.split(b"\n") if line.startswith(b"data: ")]
    assert done == b"[DONE]"
    return [json.loads(event) for event in events]


async def leave(reader, writer, request, draw):
    moment = draw.choice(["sending", "waiting", "waiting", "reading"])
    writer.write(request[: draw.randrange(len(request))] if moment == "sending" else request)
    if moment == "reading":
        await reader.read(1 << 16)
        await reader.read(1)
    else:
        await asyncio.sleep(draw.random())
    writer.transport.abort()


async def play(connection, case, draw):
    """Says what became of one client. One that never reads keeps its connection."""
    reader, writer = connection
    body, expected = case
    role, stream = draw.random(), draw.random() < 0.5
    # HTTP/1.0, so that a reply is whatever comes before the connection closes.
    request = post_bytes(body | {"stream": stream}, version="1.0")
    if role < 1 / 3:
        await leave(reader, writer, request, draw)
        return "left"
    if role < 0.4:
        writer.transport.pause_reading()
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        writer.write(post_bytes(body | {"stream": True, "logprobs": 20}))
        return "never read"
    writer.write(request)
    head, _, payload = (await reader.read()).partition(b"\r\n\r\n")
    if head.startswith(b"HTTP/1.1 503"):
        return "refused"
    assert head.startswith(b"HTTP/1.1 200"), payload
    assert answer_of(chunks_of(payload, stream)) == expected
    return "answered"


def open_descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def resident_bytes(server):
    pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
    return pages * resource.getpagesize()


def is_idle(server):
    names = ("num_requests_running", "num_requests_waiting", "kv_cache_usage_perc")
    return not any(server.metric(f"vllm:{name}") for name in names)


async def run_wave(server, cases, wave):
    connections = [await asyncio.open_connection("127.0.0.1", server.port) for _ in range(CLIENTS)]
    wait_until(lambda: open_descriptors(server) > CLIENTS)
    draws = [random.Random(wave * CLIENTS + client) for client in range(CLIENTS)]
    plays = map(lambda one, draw: play(one, draw.choice(cases), draw), connections, draws)
    outcomes = await asyncio.wait_for(asyncio.gather(*plays), PATIENCE_S)
    # The clients that never read are still there, and must hold no page.
    await asyncio.to_thread(wait_until, lambda: is_idle(server))
    for _, writer in connections:
        writer.transport.abort()
    await asyncio.sleep(0)
    return outcomes


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2 * CLIENTS:
        pytest.skip(f"needs {2 * CLIENTS} descriptors, but `ulimit -Hn` is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.slow
@pytest.mark.usefixtures("many_descriptors")
def test_soak():
    with serve_dummy("--no-enable-prefix-caching") as quiet:
        cases = [(body, answer_of([quiet.post("/v1/completions", body)])) for body in make_bodies()]

    with serve_dummy(*SMALL_CACHE, "--max-num-queued-reqs", 600, "--threads", 2) as server:
        descriptors = open_descriptors(server)
        outcomes, sizes = Counter(), []
        for wave in range(WAVES):
            outcomes.update(asyncio.run(run_wave(server, cases, wave)))
            wait_until(lambda: open_descriptors(server) <= descriptors)
            sizes.append(resident_bytes(server))
        counts = {
            "preemptions": server.metric("vllm:num_preemptions_total"),
            "cached tokens": server.metric("vllm:prefix_cache_hits_total"),
            "evictable pages": server.metric("octavo:kv_cache_evictable_pages"),
            "cancelled": server.metric("vllm:request_success_total", finished_reason="abort"),
        }
        print(dict(outcomes), counts, "MB:", [round(size / 1e6, 1) for size in sizes])
        assert min(counts.values()) > 0 and len(outcomes) == 4, "a hard case never happened"
        assert outcomes["answered"] > CLIENTS
        assert server.metric("vllm:request_success_total", finished_reason="error") == 0
        assert is_idle(server)
        # The first two waves grow the allocator's pools.
        assert sizes[-1] < 1.1 * max(sizes[:2])
        assert "Sanitizer" not in server.log() and " error: " not in server.log()
