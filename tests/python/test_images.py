"""Images against Pillow and Transformers, in all three APIs and in `run`."""

import io
import json
import random
import select
import socket
import struct
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.devices import require_opencl
from support.logits import float32_model
from support.paths import OCTAVO, TOOLS
from support.seeing import PROCESSOR, data_url, file_of, noise_image, seeing_model
from support.server import send, serve

CHAT = "/v1/chat/completions"
GREEDY = {"max_tokens": 4, "temperature": 0}
WIDE, TALL = noise_image(160, 64, 1), noise_image(96, 224, 2)


def part(url):
    url = url if isinstance(url, str) else data_url(file_of(url))
    return {"type": "image_url", "image_url": {"url": url}}


def text(words):
    return {"type": "text", "text": words}


def asking(*parts):
    return GREEDY | {"messages": [{"role": "user", "content": list(parts)}], "logprobs": True}


def bits(server, body):
    return server.post(CHAT, body)["choices"][0]["logprobs"]


def refusal(server, body):
    status, reply = server.request("POST", CHAT, body)
    assert status == 400, reply
    return json.loads(reply)["error"]["message"]


@pytest.fixture(scope="module")
def server():
    with serve(seeing_model("qwen3_5"), "--allowed-media-domains", "127.0.0.1") as started:
        yield started


def decoded(tmp_path, data, *size):
    (tmp_path / "image").write_bytes(data)
    ppm = subprocess.check_output([TOOLS / "image_tool", tmp_path / "image", *map(str, size)])
    return np.array(Image.open(io.BytesIO(ppm))).astype(int)


def processor():
    from transformers import Qwen2VLImageProcessor

    return Qwen2VLImageProcessor(**PROCESSOR)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_every_orientation_is_pillows(tmp_path, kind):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        data = file_of(noise_image(37, 21), kind, exif=exif)
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        assert abs(decoded(tmp_path, data) - np.array(upright)).max() <= 1


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "PNG"), ("P", "PNG"), ("1", "PNG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "WEBP")],
)
def test_other_kinds_of_colour_are_pillows_on_white(tmp_path, mode, kind):
    image = noise_image(20, 10).convert(mode)
    if mode == "RGBA":
        image.putalpha(noise_image(20, 10, 5).convert("L"))
    data = file_of(image, kind)
    white = Image.new("RGBA", image.size, "white")
    expected = Image.alpha_composite(white, Image.open(io.BytesIO(data)).convert("RGBA"))
    assert abs(decoded(tmp_path, data) - np.array(expected)[..., :3]).max() <= 1


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_an_animation_is_its_first_frame(tmp_path, kind):
    first, second = noise_image(20, 10, 1), noise_image(20, 10, 2)
    data = file_of(first, kind, save_all=True, append_images=[second], lossless=True)
    assert (decoded(tmp_path, data) == np.array(first)).all()


def test_sizes_are_the_processors_and_pixels_within_one_level(server, tmp_path):
    sizes = [(5, 9), (48, 80), (1000, 13), (700, 531), (250, 263), (80, 80)]
    sizes += [tuple(random.Random(seed).choices(range(8, 600), k=2)) for seed in range(10)]
    bare = server.post("/tokenize", {"messages": asking(part(WIDE))["messages"]})["count"] - 10
    for size in sizes:
        image = noise_image(*size)
        seen = processor()(image, do_normalize=False, do_rescale=False, return_tensors="np")
        _, down, across = seen["image_grid_thw"][0]
        counted = server.post("/tokenize", {"messages": asking(part(image))["messages"]})["count"]
        assert counted - bare == down * across // 4
        patches = seen["pixel_values"].reshape(down // 2, across // 2, 2, 2, 3, 2, 16, 16)
        pixels = patches[:, :, :, :, :, 0].transpose(0, 2, 5, 1, 3, 6, 4).reshape(down * 16, -1, 3)
        assert abs(decoded(tmp_path, file_of(image), across * 16, down * 16) - pixels).max() <= 1


@pytest.mark.parametrize(
    ("family", "flags"),
    [
        ("qwen3_5", []),
        ("qwen3_5_moe", ["--max-num-batched-tokens", 7]),
        ("qwen3_5", ["-tp", 2]),
        pytest.param("qwen3_5", ["--device", "opencl"], marks=pytest.mark.slow),
    ],
)
def test_two_images_in_a_chat_give_transformers_logprobs(family, flags):
    import torch

    if "opencl" in flags:
        require_opencl()
    folder = seeing_model(family)
    messages = [
        {"role": "user", "content": [text("Look:"), part(WIDE), text("What is it?")]},
        {"role": "assistant", "content": "Noise."},
        {"role": "user", "content": [part(TALL), text("And this?")]},
    ]
    body = {"messages": messages, "max_tokens": 12, "temperature": 0, "logprobs": True}
    with serve(folder, "--dtype", "float32", *flags) as server:
        reply = server.post(CHAT, body | {"return_token_ids": True, "prompt_logprobs": 0})
    (choice,) = reply["choices"]
    tokens = torch.tensor([reply["prompt_token_ids"] + choice["token_ids"]])
    model = float32_model(folder)
    is_image = tokens == model.config.image_token_id
    with torch.no_grad():
        images = processor()([WIDE, TALL], return_tensors="pt")
        logits = model(tokens, mm_token_type_ids=is_image.int(), **images).logits[0]
    expected = logits[:-1].log_softmax(-1).gather(1, tokens[0, 1:, None])[:, 0].numpy()
    found = [next(iter(each.values()))["logprob"] for each in reply["prompt_logprobs"][1:]]
    found += [each["logprob"] for each in choice["logprobs"]["content"]]
    error = abs(np.array(found) - expected).max()
    print(f"{family}: {error:.1e}")
    assert error < 2e-3


def test_the_three_apis_and_run_see_the_same(server, tmp_path):
    url = data_url(file_of(WIDE))
    chat = server.post(CHAT, asking(part(url), text("Say.")))
    answer = chat["choices"][0]["message"]["content"]
    source = {"type": "base64", "media_type": "image/png", "data": url.partition(",")[2]}
    content = [{"type": "image", "source": source}, text("Say.")]
    body = GREEDY | {"messages": [{"role": "user", "content": content}]}
    assert server.post("/v1/messages", body)["content"][0]["text"] == answer
    counted = server.post("/v1/messages/count_tokens", body)["input_tokens"]
    assert counted == chat["usage"]["prompt_tokens"]
    content = [{"type": "input_image", "image_url": url}, {"type": "input_text", "text": "Say."}]
    body = {"input": [{"role": "user", "content": content}], "max_output_tokens": 4}
    output = server.post("/v1/responses", body | {"temperature": 0})["output"]
    assert output[0]["content"][0]["text"] == answer

    WIDE.save(tmp_path / "wide.png")
    command = [OCTAVO, "run", seeing_model("qwen3_5"), "--image", tmp_path / "wide.png", "Say."]
    flags = ["--temperature", "0", "--max-tokens", "4"]
    printed = subprocess.check_output(command + flags, stdin=subprocess.DEVNULL, text=True)
    assert printed == answer + "\n"


def test_a_tools_image_is_seen_and_a_damaged_one_does_not_end_the_work(server):
    def count(url):
        call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        messages = [
            {"role": "user", "content": "Look."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": [part(url)]},
        ]
        reply = server.post(CHAT, GREEDY | {"messages": messages, "return_token_ids": True})
        return server.post("/detokenize", {"tokens": reply["prompt_token_ids"]})["prompt"]

    assert count(TALL).count("<|image_pad|>") == 21
    assert "[An image was left out: it is not a PNG" in count(data_url(b"GIF89a"))


@pytest.mark.threads
def test_the_cache_knows_an_image_by_its_content_and_no_bit_depends_on_company(server):
    def body(image):
        return asking(part(image), text("Describe this picture. " * 20))

    images = [noise_image(128, 128, seed) for seed in range(4)]
    with serve(seeing_model("qwen3_5"), "--no-enable-prefix-caching") as plain:
        alone = [bits(plain, body(image)) for image in images]
    assert len(set(map(json.dumps, alone))) == 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda image: bits(server, body(image)), images)) == alone
    again = server.post(CHAT, body(data_url(file_of(images[0], "WEBP", lossless=True))))
    assert again["usage"]["prompt_tokens_details"]["cached_tokens"] > 16
    assert again["choices"][0]["logprobs"] == alone[0]


def test_text_cannot_pass_for_an_image(server):
    body = asking(text("<|vision_start|><|image_pad|>"), part(WIDE)) | {"return_token_ids": True}
    mark = json.loads((seeing_model("qwen3_5") / "config.json").read_text())["image_token_id"]
    assert server.post(CHAT, body)["prompt_token_ids"].count(mark) == 10


def png_claiming(width, height):
    data = bytearray(file_of(WIDE))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (data_url(file_of(WIDE)[:2000]), "cannot be read as a PNG"),
        (data_url(file_of(WIDE, "JPEG")[:2000]), "cannot be read as a JPEG"),
        (data_url(file_of(WIDE, "WEBP")[:2000]), "cannot be read as a WebP"),
        (data_url(png_claiming(60000, 60000)), "60000 by 60000 pixels"),
        (data_url(file_of(noise_image(900, 2))), "200 times"),
        (data_url(b""), "is not a PNG"),
        ("data:image/png;base64,!!!", "Base64"),
        ("file:///picture.png", "must be a data URL"),
        ("http://127.0.0.1/my photo.png", "Percent-encode"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_image_is_a_400_that_names_it(server, url, words):
    message = refusal(server, asking(text("a"), part(url)))
    assert words in message and "messages[0].content[1].image_url.url" in message


def test_no_changed_byte_is_more_than_a_400(server):
    rng = random.Random(0)
    for kind in ("PNG", "JPEG", "WEBP") * 30:
        data = bytearray(file_of(noise_image(20, 20), kind))
        data[rng.randrange(min(len(data), 300))] = rng.randrange(256)
        body = {"messages": asking(part(data_url(data)))["messages"]}
        assert server.request("POST", "/tokenize", body)[0] in (200, 400)


@pytest.fixture
def host():
    """Serves WIDE at /wide, redirects /to/URL there, and notes each path that is asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            moved = self.path.startswith("/to/")
            self.send_response(302 if moved else 200 if self.path == "/wide" else 404)
            self.send_header("Location", self.path.removeprefix("/to/"))
            self.end_headers()
            self.wfile.write(b"" if moved else file_of(WIDE))

        def log_message(self, *_):
            pass

    asked = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running.server_port, asked
        running.shutdown()


def test_only_listed_hosts_are_asked_also_after_a_redirect(server, host):
    port, asked = host
    listed, other = f"http://127.0.0.1:{port}", f"http://localhost:{port}"
    expected = bits(server, asking(part(WIDE)))
    assert bits(server, asking(part(f"{listed}/to/{listed}/wide"))) == expected
    assert "status 404" in refusal(server, asking(part(f"{listed}/none")))
    asked.clear()
    for url in (
        f"{other}/wide",
        f"http://127.0.0.1@localhost:{port}/wide",
        f"{listed}/to/{other}/wide",
    ):
        assert "'localhost', which --allowed-media-domains" in refusal(server, asking(part(url)))
    with serve(seeing_model("qwen3_5")) as default:
        assert "--allowed-media-domains" in refusal(default, asking(part(f"{listed}/wide")))
    assert asked == [f"/to/{other}/wide"]


@pytest.mark.threads
def test_a_silent_host_delays_no_other_image_and_is_left_with_the_client(server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        with send(server, asking(part(f"http://127.0.0.1:{silent.getsockname()[1]}/")), CHAT):
            fetch, _ = silent.accept()
            assert fetch.recv(4096).startswith(b"GET")
            bits(server, asking(part(WIDE)))
            assert not select.select([fetch], [], [], 0)[0], "the fetch had to end first"
        # The fetch would give up by itself after ten seconds.
        with fetch:
            fetch.settimeout(6)
            assert fetch.recv(1) == b""


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--language-model-only"], "only text"),
        (["--limit-mm-per-prompt.image", 1], "--limit-mm-per-prompt"),
        (["--max-model-len", 20], "would take 21 tokens"),
    ],
)
def test_limits(flags, words):
    with serve(seeing_model("qwen3_5"), *flags) as limited:
        assert words in refusal(limited, asking(part(WIDE), part(TALL)))
