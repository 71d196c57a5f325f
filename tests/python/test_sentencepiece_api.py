"""The API on a vocabulary from SentencePiece, with the tags and templates of such models."""

import json
from contextlib import contextmanager

import pytest
from support.dummy_server import write_dummy_model
from support.sentencepiece_style import MARK, llama2_style
from support.server import serve

CHAT = "/v1/chat/completions"
QUESTION = {"role": "user", "content": "Q"}
TAGS = {"gemma4": ("<|channel>", "<channel|>"), "mistral": ("[THINK]", "[/THINK]")}
TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool.function.name }}:{{ tool.function.description }};"
    "{% endfor %}{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{{ part.text or '(' + part.thinking + ')' }}{% endfor %}"
    "{% endif %}|{% endfor %}"
)


@contextmanager
def serving(folder, parser):
    """Gives the server and each token's id."""
    file = llama2_style()
    file["model"]["vocab"].setdefault(MARK + "q", len(file["model"]["vocab"]))
    file["model"]["merges"].append([MARK, "q"])
    ids = dict(file["model"]["vocab"])
    for tag in TAGS[parser]:
        ids[tag] = len(ids)
        file["added_tokens"].append(file["added_tokens"][0] | {"id": ids[tag], "content": tag})
    write_dummy_model(folder, vocab_size=len(ids), eos_token_id=2)
    (folder / "tokenizer.json").write_text(json.dumps(file))
    flags = ["--load-format", "dummy", "--chat-template", TEMPLATE, "--reasoning-parser", parser]
    with serve(folder, *flags, "--tool-call-parser", parser) as server:
        yield server, ids


@pytest.fixture(scope="module", params=TAGS)
def model(request, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("model"), request.param) as (server, ids):
        yield server, ids, TAGS[request.param]


def answer(server, **fields):
    body = {"messages": [QUESTION], "temperature": 0, "max_tokens": 30} | fields
    return server.post(CHAT, body)["choices"][0]["message"]


def test_reasoning_that_the_model_opens_has_a_budget_and_may_precede_a_format(model):
    server, ids, (opening, _) = model
    # It opens once, and then writes only x.
    thinks = {"logit_bias": {ids[opening]: 100, ids["x"]: 99}, "frequency_penalty": 2}
    thinks |= {"allowed_token_ids": [ids[each] for each in (opening, "x")]}
    thinks |= {"bad_words": ["x" + opening, opening * 2, "\n" + opening], "max_tokens": 16}
    unbounded = answer(server, **thinks, thinking_token_budget=99)
    assert unbounded["reasoning"] and not unbounded["content"]
    at_once = answer(server, **thinks, thinking_token_budget=0)
    assert not at_once.get("reasoning") and "x" in at_once["content"]

    form = {"structured_outputs": {"choice": ["xx"]}, "thinking_token_budget": 12}
    held = answer(server, **thinks, **form)
    assert held["reasoning"].startswith("x") and held["content"] == "xx"
    off = answer(server, **thinks, **form, reasoning_effort="none")
    assert not off.get("reasoning") and off["content"] == "xx"


def test_a_bad_word_is_banned_with_and_without_its_space(model):
    server, ids, _ = model
    for piece in ("q", MARK + "q"):
        asked = {"logit_bias": {ids[piece]: 100}, "max_tokens": 1}
        assert answer(server, **asked)["content"].strip() == "q"
        assert (answer(server, **asked, bad_words=["q"])["content"] or "").strip() != "q"


def test_offsets_of_an_echo_leave_out_what_the_tokenizer_added(model):
    server, _, _ = model
    text = "import json</s>for each"
    body = {"prompt": text, "echo": True, "logprobs": 0, "max_tokens": 0}
    logprobs = server.post("/v1/completions", body)["choices"][0]["logprobs"]
    offsets = logprobs["text_offset"]
    for token, start, end in zip(logprobs["tokens"], offsets, [*offsets[1:], None], strict=True):
        assert text[start:end] in (token, token.removeprefix(" "))


def test_the_template_gets_reasoning_and_descriptions_as_it_wants_them(model):
    server, _, _ = model
    parts = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "A"}]
    for turn in ({"content": parts}, {"content": "A", "reasoning": "Hm"}):
        body = {"messages": [QUESTION, {"role": "assistant"} | turn, QUESTION]}
        body |= {"tools": [{"type": "function", "function": {"name": "f"}}]}
        tokens = server.post("/tokenize", body)["tokens"]
        assert server.post("/detokenize", {"tokens": tokens})["prompt"] == "f:;Q|(Hm)A|Q|"
