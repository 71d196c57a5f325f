"""Trained experts, tool calls and reasoning. `make test-large` adds what CI leaves out."""

import json
import os

import anthropic
import pytest
from support.devices import require_opencl
from support.evaluation import evaluate
from support.logits import float32_model, mean_kl, octavo_logits, text_tokens, transformers_logits
from support.paths import ROOT, wikitext
from support.quantizing import library_model, quantize
from support.server import serve
from support.tiny import SMOLLM3, smollm_snapshot

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
SMOLLM2 = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
OLMO2 = "allenai/OLMo-2-0425-1B-Instruct"
pytestmark = pytest.mark.slow
large = pytest.mark.skipif(
    not os.environ.get("OCTAVO_LARGE_TESTS"), reason="needs 16 GB or minutes: run make test-large"
)
TRAINED = [GRANITE, pytest.param(SMOLLM3, marks=large), pytest.param(OLMO2, marks=large)]
INT8 = ["--quantization", "int8", "--max-model-len", 4096]


def takes(argument):
    return dict(type="object", properties={argument: dict(type="string")}, required=[argument])


TOOLS = {
    "get_city": ("Gives the city in which a person lives.", takes("person")),
    "get_weather": ("Gives the current weather in a city.", takes("city")),
}
RESULTS = {"get_city": "Tromsø", "get_weather": "Snow, 17 degrees below zero."}


def openai_tools(names):
    functions = (dict(name=n, description=TOOLS[n][0], parameters=TOOLS[n][1]) for n in names)
    return [dict(type="function", function=function) for function in functions]


class OpenAiChat:
    def __init__(self, server, names, stream, thinks):
        self.client, self.stream, self.messages = server.client(), stream, []
        self.settings = dict(
            model=self.client.models.list().data[0].id,
            tools=openai_tools(names),
            parallel_tool_calls=False,
            extra_body=dict(chat_template_kwargs=dict(enable_thinking=thinks)),
        )

    def step(self):
        """Answers the model's calls. Gives its text, its reasoning and those calls."""
        from openai.lib.streaming.chat import ChatCompletionStreamState

        settings = self.settings | dict(messages=self.messages, temperature=0, max_tokens=900)
        reply = self.client.chat.completions.create(**settings, stream=self.stream)
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in reply:
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot
        message = reply.choices[0].message
        self.messages.append(message.to_dict())
        calls = []
        for call in message.tool_calls or []:
            name = call.function.name
            calls.append((name, json.loads(call.function.arguments)))
            self.messages.append(dict(role="tool", tool_call_id=call.id, content=RESULTS[name]))
        return message.content or "", getattr(message, "reasoning", ""), calls


class AnthropicChat:
    def __init__(self, server, names, stream, thinks):
        http_client = anthropic.DefaultHttpxClient(trust_env=False)
        self.client = anthropic.Anthropic(base_url=server.url, api_key="-", http_client=http_client)
        self.stream, self.messages = stream, []
        self.settings = dict(
            model=server.client().models.list().data[0].id,
            tools=[dict(name=n, description=TOOLS[n][0], input_schema=TOOLS[n][1]) for n in names],
            tool_choice=dict(type="auto", disable_parallel_tool_use=True),
            thinking=dict(type="adaptive" if thinks else "disabled"),
            extra_body=dict(temperature=0),
        )

    def step(self):
        settings = self.settings | dict(messages=self.messages, max_tokens=900)
        if self.stream:
            with self.client.messages.stream(**settings) as stream:
                blocks = stream.get_final_message().content
        else:
            blocks = self.client.messages.create(**settings).content
        self.messages.append(dict(role="assistant", content=blocks))
        uses = [block for block in blocks if block.type == "tool_use"]
        results = [
            dict(type="tool_result", tool_use_id=u.id, content=RESULTS[u.name]) for u in uses
        ]
        self.messages.append(dict(role="user", content=results))
        text, reasoning = (
            "".join(getattr(block, kind) for block in blocks if block.type == kind)
            for kind in ("text", "thinking")
        )
        return text, reasoning, [(use.name, use.input) for use in uses]


def each_client(server, question, names, thinks=False):
    for kind in (OpenAiChat, AnthropicChat):
        for stream in (False, True):
            chat = kind(server, names, stream, thinks)
            chat.messages.append(dict(role="user", content=question))
            yield chat


@pytest.mark.parametrize("model", [GRANITE, SMOLLM2])
def test_a_small_model_calls_a_tool(model):
    with serve(smollm_snapshot(model), *INT8) as server:
        for chat in each_client(server, "What is the weather in Paris?", ["get_weather"]):
            text, _, calls = chat.step()
            assert (text.strip(), calls) == ("", [("get_weather", dict(city="Paris"))])


@large
@pytest.mark.parametrize("thinks", [False, True])
def test_smollm3_completes_a_loop_of_two_tools(thinks):
    """One call at a time: without reasoning, the model asks for the city and also guesses it."""
    question = "Find the city in which Ingrid lives. Once you know it, tell me the weather there."
    with serve(smollm_snapshot(SMOLLM3), *INT8) as server:
        for chat in each_client(server, question, TOOLS, thinks):
            steps = [chat.step()]
            while steps[-1][2] and len(steps) < 5:
                steps.append(chat.step())
            print(steps)
            calls = [call for _, _, each in steps for call in each]
            assert calls[0] == ("get_city", dict(person="Ingrid"))
            assert calls[-1] == ("get_weather", dict(city="Tromsø"))
            assert "17" in steps[-1][0] and "think>" not in steps[-1][0]
            assert bool(steps[0][1]) == thinks


@pytest.mark.parametrize("model", TRAINED)
def test_float32_logprobs_template_and_tokens(model):
    import torch
    from transformers import AutoTokenizer

    folder = smollm_snapshot(model)
    text = (ROOT / "LICENSE").read_text(encoding="utf-8")
    tokens = text_tokens(folder, text)[:1000]
    ours = octavo_logits(folder, tokens, dtype="float32", decode_tokens=16)
    theirs = transformers_logits(float32_model(folder), tokens)
    ours, theirs = (torch.tensor(logits).log_softmax(-1) for logits in (ours, theirs))
    error = (ours - theirs).abs().max().item()
    print(f"largest error of a logprob: {error:.2g}")
    assert len(tokens) == 1000 and error <= 2e-3

    tokenizer = AutoTokenizer.from_pretrained(folder)
    chat = [dict(role="user", content=text), dict(role="assistant", content="Ja, 12345 øre.")]
    chat += [dict(role="user", content="你好 🙂")]
    with serve(folder, "--load-format", "dummy", *INT8) as server:
        for messages in (chat, [dict(role="system", content="Be brief."), *chat]):
            # Where a template has no tools, Octavo describes them itself.
            for tools in [None, openai_tools(TOOLS)][: 1 + ("tools" in tokenizer.chat_template)]:
                wanted = tokenizer.apply_chat_template(
                    messages, tools=tools, add_generation_prompt=True, return_dict=False
                )
                assert (
                    server.post("/tokenize", dict(messages=messages, tools=tools))["tokens"]
                    == wanted
                )


def kl_on_wikitext(model, baseline, *flags):
    flags = ["--baseline", baseline, "--windows", 2, "--context", 512, *flags]
    return evaluate(model, wikitext("test"), *flags)["kl"]


@large
@pytest.mark.parametrize("model", [GRANITE, SMOLLM3, OLMO2])
def test_int8_stays_close(model):
    folder = smollm_snapshot(model)
    assert 0 < kl_on_wikitext(folder, folder, "--quantization", "int8") <= 0.01


@large
def test_granites_int8_checkpoints(tmp_path):
    base, out = smollm_snapshot(GRANITE), tmp_path / "out"
    flags = ["--scheme", "int8", "--force", "--calibration", wikitext("valid"), "--samples", 4]
    quantize(base, out, *flags)
    assert 0 < kl_on_wikitext(out, base) <= 0.02

    quantize(base, out, *flags, "--exclude", "*.experts.*")
    tokens = text_tokens(base, wikitext("test").read_text(encoding="utf-8")[:5000])[:512]
    wanted = transformers_logits(float32_model(base), tokens)
    kl = mean_kl(wanted, transformers_logits(library_model(out), tokens))
    print(f"KL in Transformers: {kl:.4f}")
    assert 0 < kl <= 0.02


@large
@pytest.mark.parametrize("share", [dict(cpu_experts=16), dict(cpu_layers=12)])
def test_granite_split_with_opencl_is_close_to_the_cpu_alone(share):
    require_opencl()
    folder = smollm_snapshot(GRANITE)
    tokens = text_tokens(folder, wikitext("test").read_text()[:3000])[:256]
    settings = dict(quantization="int8", decode_tokens=8)
    alone = octavo_logits(folder, tokens, **settings)
    kl = mean_kl(alone, octavo_logits(folder, tokens, device="opencl", **settings, **share))
    print(share, kl)
    assert 0 < kl < 0.005
