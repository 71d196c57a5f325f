"""Reasoning, tool calls and constraints in chat and text completions."""

import json
import re

import jsonschema
import openai
import pytest
from support.scripted import (
    ARGUMENTS,
    BARE,
    CALL,
    CITY,
    FULL_ANSWER,
    NO_THINKING,
    saying,
    saying_unless_stopped,
    serve_scripted,
    shown_to_template,
)

CHAT = "/v1/chat/completions"
TEXT = "/v1/completions"
QUESTION = [{"role": "user", "content": "Weather?"}]
LETTERS = list(b"abc</think>")
ORDER = {
    "type": "object",
    "$defs": {"Size": {"type": "integer", "minimum": 3, "maximum": 40}},
    "properties": {
        "code": {"type": "string", "pattern": "^0[0-9]{2}$"},
        "kind": {"type": "string", "enum": ["7", "true"]},
        "sizes": {"type": "array", "items": {"$ref": "#/$defs/Size"}, "maxItems": 2},
        "again": {"$ref": "#/properties/code"},
        "note": {"anyOf": [{"type": "string", "maxLength": 3}, {"type": "null"}]},
    },
    "required": ["code", "kind", "sizes"],
    "additionalProperties": False,
}


def tool(name, parameters):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [tool("weather", CITY), tool("order", ORDER), tool("wait", None)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve_scripted(tmp_path_factory.mktemp("model")) as running:
        yield running


def answer(server, extra_body, **fields):
    """What the client makes of a reply, which must be the same whole and streamed."""
    ask = dict(model="tiny", messages=QUESTION, seed=1, extra_body=extra_body) | fields
    with server.client() as client:
        whole = client.chat.completions.create(**ask)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        options = {"include_usage": True}
        for chunk in client.chat.completions.create(**ask, stream=True, stream_options=options):
            state.handle_chunk(chunk)
    streamed = state.current_completion_snapshot

    def summary(reply):
        (choice,) = reply.choices
        message = choice.message
        reasoning = getattr(message, "reasoning", None)
        assert reasoning == getattr(message, "reasoning_content", None)
        calls = message.tool_calls or []
        assert len({c.id for c in calls if c.id.startswith("chatcmpl-tool-")}) == len(calls)
        return {
            "reasoning": reasoning,
            "content": message.content or None,
            "calls": [(call.function.name, call.function.arguments) for call in calls],
            "finish": choice.finish_reason,
            "reasoning_tokens": reply.usage.completion_tokens_details.reasoning_tokens,
        }

    assert summary(streamed) == summary(whole)
    return summary(whole) | {"content": whole.choices[0].message.content}


def parts(found):
    return found["reasoning"], found["content"], len(found["calls"]), found["finish"]


def test_reasoning_content_and_calls(server):
    assert answer(server, saying(FULL_ANSWER), tools=TOOLS) == {
        "reasoning": "Hm 🙂",
        "content": "Wait.",
        "calls": [("weather", ARGUMENTS)] * 2,
        "finish": "tool_calls",
        "reasoning_tokens": len("<think>Hm 🙂</think>".encode()),
    }


@pytest.mark.parametrize(
    ("text", "fields", "expected"),
    [
        (CALL, {}, (None, None, 1, "tool_calls")),
        (CALL, {"tool_choice": "none"}, (None, CALL, 0, "stop")),
        (CALL + CALL, {"parallel_tool_calls": False}, (None, None, 1, "tool_calls")),
        (CALL[:40], {}, (None, CALL[:40], 0, "stop")),
        (CALL, {"max_tokens": 40}, (None, CALL[:40], 0, "length")),
        (CALL, {"stop": "</tool_call>"}, (None, None, 1, "tool_calls")),
        ("<think>So" + CALL, {}, ("So", None, 1, "tool_calls")),
        ("Say <tool_call>.", {}, (None, "Say <tool_call>.", 0, "stop")),
        ("<think>a🙂", {"max_tokens": 10}, ("a\ufffd", None, 0, "length")),
        ("<think>a</think>bEN", {"stop": "END"}, ("a", "bEN", 0, "stop")),
        ("<think>a</think>bEND", {"stop": "END"}, ("a", "b", 0, "stop")),
    ],
)
def test_edges_agree_whole_and_streamed(server, text, fields, expected):
    assert parts(answer(server, saying_unless_stopped(text), tools=TOOLS, **fields)) == expected


def test_streamed_call_has_its_name_first(server):
    chunks = server.stream(CHAT, {"messages": QUESTION, "tools": TOOLS} | saying(CALL))
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    head, *rest = [call for delta in deltas for call in delta.get("tool_calls", [])]
    assert (head["index"], head["type"]) == (0, "function")
    assert head["function"] == {"name": "weather", "arguments": ""}
    pieces = [call["function"]["arguments"] for call in rest]
    assert rest == [{"index": 0, "function": {"arguments": piece}} for piece in pieces]
    assert len(pieces) > 1 and "".join(pieces) == ARGUMENTS


def test_reasoning_is_free_up_to_its_budget_and_content_is_constrained(server):
    fields = {"thinking_token_budget": 9, "structured_outputs": {"choice": ["cab"]}}
    fields["allowed_token_ids"] = LETTERS
    found = answer(server, fields)
    assert (len(found["reasoning"]), found["content"]) == (9, "cab")
    assert found["reasoning_tokens"] == 9 + len("</think>")
    assert answer(server, fields | {"include_reasoning": False}) == found | {"reasoning": None}
    for off in (NO_THINKING, {"reasoning_effort": "none"}):
        assert parts(answer(server, fields | off)) == (None, "cab", 0, "stop")


@pytest.mark.parametrize("calls", ["hermes", "qwen3_xml", "llama3_json"])
def test_forced_calls_follow_their_schemas(tmp_path, calls):
    schemas = {"weather": CITY, "order": ORDER, "wait": {"const": {}}}
    named = {"type": "function", "function": {"name": "order"}}
    seen = set()
    with serve_scripted(tmp_path, calls=calls) as server:
        for seed in range(12):
            extra = {"thinking_token_budget": 3}
            for choice, finish in (("required", "tool_calls"), (named, "stop")):
                found = answer(server, extra, tools=TOOLS, tool_choice=choice, seed=seed)
                assert (found["content"], found["finish"]) == (None, finish)
                assert choice == "required" or [name for name, _ in found["calls"]] == ["order"]
                for name, arguments in found["calls"]:
                    jsonschema.validate(json.loads(arguments), schemas[name])
                    seen |= {name, *json.loads(arguments), f"{len(found['calls']) > 1}"}
    assert seen == {*schemas, *CITY["properties"], *ORDER["properties"], "True", "False"}


def test_response_format_leaves_the_choice_of_a_call(server):
    response_format = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    ask = dict(tools=TOOLS[:1], response_format=response_format)
    text = answer(server, NO_THINKING, **ask, logit_bias={ord("{"): 100})
    jsonschema.validate(json.loads(text["content"]), CITY)
    call = answer(server, NO_THINKING, **ask, logit_bias={ord("<"): 100})
    assert (call["content"], call["finish"]) == (None, "tool_calls")


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"response_format": {"type": "json_object"}, "logit_bias": {"125": 100}}, r"\s*\{\}\s*"),
        ({"structured_outputs": {"json": {"enum": [12]}}}, r"\s*12\s*"),
        ({"structured_outputs": {"json": '{"const": null}'}}, r"\s*null\s*"),
        ({"structured_outputs": {"regex": r"[a-c]{3}-\d"}}, r"[a-c]{3}-\d"),
        ({"structured_outputs": {"grammar": 'root ::= "a" ("b" | "c")'}}, "a[bc]"),
        ({"structured_outputs": {"choice": ["yes", "no"], "regex": None}}, "yes|no"),
        ({"guided_json": {"const": 7}, "response_format": {"type": "json_object"}}, r"\s*7\s*"),
        ({"guided_choice": ["yes", "no"], "grammar": ""}, "yes|no"),
        ({"guided_regex": "[a-c]{3}", "regex": "[a-c]{3}"}, "[a-c]{3}"),
        ({"guided_grammar": 'root ::= "a" [bc]'}, "a[bc]"),
        ({"grammar": 'root ::= "a" [bc]'}, "a[bc]"),
        ({"ebnf": 'root ::= "a" [bc]'}, "a[bc]"),
        ({"json_schema": '{"const": 7}'}, r"\s*7\s*"),
        ({"response_format": {"type": "json_object", "schema": {"const": 7}}}, r"\s*7\s*"),
        ({"response_format": {"type": "json_schema", "schema": {"const": 7}}}, r"\s*7\s*"),
        ({"allowed_token_ids": list(b"xy")}, "[xy]{64}"),
        ({"allowed_token_ids": list(b"xyz"), "bad_words": ["xy", "z"]}, "(?=.{64})y*x*"),
    ],
)
def test_constraints_on_both_routes(server, fields, pattern):
    body = {"max_tokens": 64, "n": 3, "seed": 1} | fields
    text = server.post(TEXT, body | {"prompt": "a"})["choices"]
    chat = server.post(CHAT, body | {"messages": QUESTION} | NO_THINKING)["choices"]
    for found in [c["text"] for c in text] + [c["message"]["content"] for c in chat]:
        assert re.fullmatch(pattern, found)


def test_many_stop_strings(server):
    stops = [f"<{number}>" for number in range(256)]
    script = saying_unless_stopped("a<256>b<255>c")
    assert answer(server, script, stop=stops)["content"] == "a<256>b"


def test_empty_tools_are_no_tools(server):
    assert parts(answer(server, saying(CALL), tools=[])) == (None, CALL, 0, "stop")


def test_logprobs_of_a_text_completion_may_be_true_or_false(server):
    def logprobs(value):
        body = {"prompt": "Hi", "max_tokens": 3, "seed": 1, "echo": True, "logprobs": value}
        return server.post(TEXT, body)["choices"][0]["logprobs"]

    assert logprobs(False) is None and logprobs(True) == logprobs(1) != logprobs(0)


def test_cached_tokens_follow_the_salt(server):
    def cached(**fields):
        body = {"prompt": "salted " * 50, "max_tokens": 1, "n": 2} | fields
        return server.post(TEXT, body)["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert [cached(), cached(cache_salt="a"), cached(cache_salt="b")] == [0, 0, 0]
    assert 300 < cached(cache_salt="a") == cached() < 350


def test_history_is_rendered(server):
    with server.client() as client:
        ask = dict(model="tiny", messages=QUESTION, tools=TOOLS, extra_body=saying(FULL_ANSWER))
        returned = client.chat.completions.create(**ask).choices[0].message.model_dump()
    returned["tool_calls"][1]["function"]["arguments"] = '{"city": "To'
    rules = [{"role": role, "content": role} for role in ("system", "developer")]
    messages = [*rules, *QUESTION, returned, {"role": "system", "content": "late"}]
    body = {"messages": messages, "chat_template_kwargs": BARE}
    assert server.post("/detokenize", server.post("/tokenize", body))["prompt"] == (
        "[system]system\n\ndeveloper[user]Weather?[assistant]<think>Hm 🙂</think>Wait."
        f'<tool_call>{{"name": "weather", "arguments": {ARGUMENTS}}}</tool_call>'
        '<tool_call>{"name": "weather", "arguments": {}}</tool_call>[user]late[assistant]'
    )
    assert shown_to_template(server, CHAT, {"messages": QUESTION})["messages"] == QUESTION


def nested(levels):
    schema = {"type": "integer"}
    for _ in range(levels):
        schema = {"type": "array", "items": schema}
    return schema


UNBUILT = {"type": "object", "properties": {"a": {"type": "array", "unevaluatedItems": False}}}
FORCED = {"tools": TOOLS, "tool_choice": "required"}


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"tool_choice": "required"}, "tool_choice", "tools"),
        ({"tools": TOOLS, "tool_choice": "any"}, "tool_choice", "any"),
        ({"tools": TOOLS, "tool_choice": tool("other", None)}, "tool_choice", "other"),
        ({"tools": [tool("", None)]}, "tools[0].function.name", "empty"),
        ({"tools": TOOLS * 400}, "tools", "1024"),
        (FORCED | {"tools": [tool("f", UNBUILT)]}, "tools", "unevaluatedItems"),
        (FORCED | {"structured_outputs": {"regex": "a"}}, "structured_outputs.regex", "forced"),
        ({"structured_outputs": {"json": UNBUILT}}, "structured_outputs.json", "unevaluatedItems"),
        ({"structured_outputs": {"json": {"$ref": "#"}}}, "structured_outputs.json", ""),
        ({"structured_outputs": {"json": nested(200)}}, None, "128"),
        ({"structured_outputs": {"json": json.dumps(nested(200))}}, "structured_outputs.json", ""),
        ({"structured_outputs": {"regex": "("}}, "structured_outputs.regex", ""),
        ({"structured_outputs": {"regex": "a", "choice": ["a"]}}, "structured_outputs", "one"),
        ({"guided_regex": "a", "grammar": 'root ::= "b"'}, "grammar", "guided_regex"),
        ({"guided_regex": "("}, "guided_regex", ""),
        ({"structured_outputs": {"choice": []}}, "structured_outputs.choice", "empty"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema", "required"),
        ({"thinking_token_budget": -2}, "thinking_token_budget", "-2"),
        ({"n": 1025}, "n", "1024"),
        ({"n": 1024, "allowed_token_ids": [1] * 5000}, "allowed_token_ids", "choices"),
        ({"messages": [{"role": "user", "content": "a" * 3000}]}, "input_tokens", "2048.* 3024"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_request_is_named_before_any_header(server, fields, param, words):
    status, reply = server.request("POST", CHAT, {"messages": QUESTION, "stream": True} | fields)
    error = json.loads(reply)["error"]
    assert (status, error["param"]) == (400, param)
    assert re.search(words, error["message"])


def test_flags_override_the_template(tmp_path):
    flags = ["--tool-call-parser", "hermes", "--reasoning-parser", "qwen3", "--max-logprobs", 2]
    flags += ["--default-chat-template-kwargs", json.dumps(BARE)]
    with serve_scripted(tmp_path, *flags, calls="none") as server:
        script = {"structured_outputs": {"choice": [FULL_ANSWER]}}
        assert parts(answer(server, script, tools=TOOLS)) == ("Hm 🙂", "Wait.", 2, "tool_calls")
        # With the flag, an answer is reasoning even if nothing opens it.
        thinking = {"chat_template_kwargs": {"enable_thinking": True}, "allowed_token_ids": [97]}
        assert parts(answer(server, thinking, max_tokens=2)) == ("aa", None, 0, "length")
        assert server.request("POST", TEXT, {"prompt": "a", "logprobs": 2})[0] == 200
        assert server.request("POST", TEXT, {"prompt": "a", "logprobs": 3})[0] == 400


def test_choices_are_admitted_all_or_none(tmp_path):
    flags = ["--max-num-seqs", 2, "--max-num-queued-reqs", 600]
    ask = dict(model="tiny", messages=QUESTION, stream=True, extra_body={"ignore_eos": True})
    with (
        serve_scripted(tmp_path, *flags) as server,
        server.client() as client,
        client.chat.completions.create(**ask, n=500),
    ):
        with pytest.raises(openai.APIStatusError) as raised:
            client.chat.completions.create(**ask, n=300)
        assert raised.value.status_code == 503
        client.chat.completions.create(**ask, n=50).close()
