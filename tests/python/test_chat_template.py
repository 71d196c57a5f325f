"""Rendered chats against Transformers' apply_chat_template, byte for byte."""

import json
import os
import random
import re
import shutil
import struct
from pathlib import Path

import pytest
from support.paths import ROOT
from support.text_driver import InputError, TextDriver

TEMPLATES = Path(__file__).parent / "templates"
PUBLISHED = [
    "Qwen-Qwen3-0.6B",
    "Qwen3.5-4B",
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen3-Coder",
    "meta-llama-Llama-3.1-8B-Instruct",
    "meta-llama-Llama-3.2-3B-Instruct",
    "meta-llama-Llama-3.3-70B-Instruct",
    "google-gemma-4-31B-it",
    "microsoft-Phi-3.5-mini-instruct",
    "mistralai-Ministral-3-14B-Reasoning-2512",
]


def says(role, content, **fields):
    return dict(role=role, content=content, **fields)


def calls(*arguments, **fields):
    functions = [dict(name="weather", arguments=each) for each in arguments]
    tool_calls = [dict(id="call00001", type="function", function=each) for each in functions]
    return says("assistant", None, tool_calls=tool_calls) | fields


PROPERTIES = {
    "city": dict(type="string", description='A <city> & "país"\n'),
    "unit": dict(type=["string", "null"], enum=["°C", "it's", None], default=None),
    "days": dict(type="array", items=dict(type="number", minimum=0.5, maximum=2**64 - 1)),
}
PARAMETERS = dict(type="object", properties=PROPERTIES, required=["city"])
TOOLS = [
    dict(type="function", function=dict(name="weather", description="Sky.", parameters=PARAMETERS)),
    dict(
        type="function", function=dict(name="now", description="", parameters=dict(properties={}))
    ),
]
ARGUMENTS = dict(city="Zürich", days=[1, 2.0, 1e-7], exact=True, unit=None, at=dict(z=1, a={}))
SYSTEM = says("system", " Be brief.\n")
QUESTION = says("user", "  Weather in 東京? {{ 1 }} 😀\n")
RESULT = says("tool", '{"sky": "clear"}', tool_call_id="call00001")
CONVERSATIONS = [
    [QUESTION],
    [SYSTEM, QUESTION],
    [SYSTEM, QUESTION, says("assistant", "Sunny. "), says("user", "")],
    [QUESTION, says("assistant", "<think>\nHm.\n</think>\n\nSunny."), QUESTION],
    [QUESTION, says("assistant", "<think>\nHm.\n</think>\n\nSunny.")],
    [QUESTION, says("assistant", "It is ", reasoning_content="\nHm.\n")],
    [QUESTION, says("assistant", "Sunny", reasoning="Hm.", tool_calls=None)],
    [SYSTEM, QUESTION, calls(ARGUMENTS), RESULT],
    [QUESTION, calls(ARGUMENTS, {}, content="Wait.", reasoning_content="Ask."), RESULT, RESULT],
    [QUESTION, calls(ARGUMENTS, content=""), RESULT, says("assistant", "Clear."), QUESTION],
    [QUESTION, calls('{"city": "Zür', content=""), RESULT],
    [says("user", [dict(type="text", text="One. "), dict(type="text", text="Two. ")])],
    [QUESTION, says("user", "<tool_response>\n1\n</tool_response>")],
    [QUESTION, SYSTEM],
    [SYSTEM],
]
OPTIONS = [
    dict(add_generation_prompt=True),
    dict(),
    dict(continue_final_message=True),
    dict(add_generation_prompt=True, enable_thinking=False),
    dict(add_generation_prompt=True, enable_thinking=True, tools=TOOLS),
    dict(add_generation_prompt=True, tools=[]),
    dict(add_generation_prompt=True, documents=[dict(title="Sky", text="Blue.")] * 2),
    dict(tools=TOOLS, tools_in_user_message=False, builtin_tools=["search", "code_interpreter"]),
]
VARIABLES = dict(
    text=" héllo Wörld 😀\n",
    numbers=[3, 1, 2, 5],
    data={"n": 1, "items": "é", "null": None, "deep": {"list": [1.0, False, "x"], "none": {}}},
    people=[dict(name="Bo", age=41, pet="cat"), dict(name="Al", age=29)],
)


class Renderers:
    """Both implementations over one model folder. Each gives None for a chat that it refuses."""

    def __init__(self, driver, folder):
        from transformers import PreTrainedTokenizerFast

        self._driver, self._folder = driver, folder
        self._tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)

    def reference(self, template, messages, **options):
        from jinja2 import TemplateError

        try:
            return self._tokenizer.apply_chat_template(
                messages, chat_template=template, tokenize=False, **options
            )
        except (TemplateError, TypeError, ValueError, ZeroDivisionError):
            return None

    def ours(self, template, messages, tools=None, **options):
        flags = ("add_generation_prompt", "continue_final_message")
        request = {flag: options.pop(flag, False) for flag in flags}
        request |= dict(folder=str(self._folder), messages=messages, tools=tools, variables=options)
        if template is not None:
            request["template"] = template
        try:
            return self._driver.ask("render", **request)
        except InputError:
            return None

    def compare(self, template, messages=(QUESTION,), **options):
        """Whether the chat was rendered, after checking that both sides agree."""
        expected = self.reference(template, list(messages), **options)
        ours = self.ours(template, messages, **options)
        if ours != expected:  # Llama's templates print the date, and midnight may have passed.
            expected = self.reference(template, list(messages), **options)
        assert ours == expected, (template and template[:200], messages, options)
        return expected is not None

    def compare_conversations(self, template):
        results = [
            self.compare(template, chat, **options) for chat in CONVERSATIONS for options in OPTIONS
        ]
        assert sum(results) > len(results) / 2


@pytest.fixture(scope="module")
def driver():
    with TextDriver() as ours:
        yield ours


@pytest.fixture(scope="module")
def renderers(driver, smollm):
    return Renderers(driver, smollm)


def test_smollm2s_template(renderers):
    renderers.compare_conversations(None)


def test_a_template_with_the_features_of_qwens_and_llamas(renderers):
    renderers.compare_conversations((TEMPLATES / "reasoning_and_tools.jinja").read_text())


def test_a_template_with_the_rules_of_mistrals(renderers):
    renderers.compare_conversations((TEMPLATES / "strict_turns.jinja").read_text())


@pytest.mark.parametrize(
    ("repository", "name"),
    [
        ("HuggingFaceTB/SmolLM3-3B", "chat_template.jinja"),
        ("ibm-granite/granite-3.1-1b-a400m-instruct", "tokenizer_config.json"),
    ],
)
def test_a_template_from_the_hub(renderers, repository, name):
    from huggingface_hub import hf_hub_download

    try:
        text = Path(hf_hub_download(repository, name)).read_text(encoding="utf-8")
    except OSError as error:
        pytest.skip(f"needs a download of {repository}: {error}")
    template = json.loads(text)["chat_template"] if name.endswith(".json") else text
    renderers.compare_conversations(template)


def test_our_own_templates_use_every_built_in_that_the_manual_lists():
    from jinja2 import Environment

    sources = (TEMPLATES / "snippets.txt").read_text().splitlines()
    used = {
        value.strip("'")
        for source in sources
        for _, kind, value in Environment().lex(source)
        if kind in ("name", "string")
    }
    manual = (ROOT / "docs/models.md").read_text()
    rows = re.findall(r"^\| (?:`loop`|filters|tests|\w+ methods|functions) \| `(.*)`", manual, re.M)
    assert len(rows) == 6
    # A refusal has a test of its own.
    assert set(" ".join(rows).split()) - used == {"raise_exception"}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_template(renderers, name):
    if "OCTAVO_TEMPLATES_DIR" not in os.environ:
        pytest.skip("set OCTAVO_TEMPLATES_DIR to llama.cpp's models/templates folder")
    path = Path(os.environ["OCTAVO_TEMPLATES_DIR"]) / f"{name}.jinja"
    renderers.compare_conversations(path.read_text())


@pytest.mark.parametrize(
    "snippet", (TEMPLATES / "snippets.txt").read_text().splitlines(), ids=lambda text: text[:30]
)
def test_snippet(renderers, snippet):
    assert renderers.compare(snippet, **VARIABLES)


@pytest.mark.parametrize(
    "expression",
    [
        "nothing.x",
        "nothing[0]",
        "nothing + 'a'",
        "nothing()",
        "nothing | tojson",
        "'a' + 1",
        "'a' < 1",
        "1 in 'a'",
        "'a' in none",
        "1 // 0",
        "-'a'",
        "none | length",
        "numbers | select | length",
        "numbers | items | list",
        "numbers[::0]",
        "numbers.append(1)",
        "data.pop('n')",
        "text.split('')",
        "text | trim(1, 2)",
        "raise_exception('No.')",
    ],
)
def test_what_the_reference_refuses_is_refused(renderers, expression):
    assert not renderers.compare("{{ " + expression + " }}", **VARIABLES)


def test_random_white_space_control(renderers):
    rng = random.Random(3)

    def text():
        return "".join(
            rng.choices([" ", "\t", "\n", "\r\n", "\r", "\xa0", "x"], k=rng.randrange(4))
        )

    def tag(inside, marks="%%"):
        closing = rng.choice(["", "", "-", "" if marks == "{}" or inside == "raw" else "+"])
        return (
            f"{text()}{{{marks[0]}{rng.choice(['', '', '-', '+'])} {inside} {closing}{marks[1]}}}"
        )

    parts = [
        lambda: tag("1", "{}"),
        lambda: tag("note", "##"),
        lambda: tag("if true") + tag("endif"),
        lambda: tag("raw") + tag("endraw"),
    ]
    for _ in range(1000):
        assert renderers.compare("".join(part() for part in rng.choices(parts, k=3)) + text())


def test_random_floats_print_as_in_python(renderers):
    rng = random.Random(4)
    any_bits = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(1000)]
    floats = [each for each in any_bits if abs(each) < float("inf")]
    floats += [round(rng.random(), rng.randrange(5)) * 10.0**power for power in range(-20, 25)]
    assert renderers.compare("{{ floats }} {{ floats | tojson }}", floats=floats)


SHOW = "{{ bos_token }} {{ eos_token }} {{ pad_token }} {{ image_token }} {{ add_bos_token }}"
TOKENS = dict(
    bos_token=dict(__type="AddedToken", content="<|im_start|>"),
    eos_token="<|im_end|>",
    pad_token=None,
    add_bos_token=False,
    extra_special_tokens=dict(image_token="<repo_name>"),
)
NAMED = [dict(name=name, template=name + SHOW) for name in ("rag", "tool_use", "default")]
TOKEN_MAP = dict(eos_token=dict(content="<|endoftext|>"), pad_token="<|im_end|>")
FOLDERS = {
    "named-templates": (dict(chat_template=NAMED), {}),
    "file-beats-config": (dict(chat_template=NAMED), {"chat_template.jinja": f"a\r\n{SHOW}\r\n"}),
    "tool-use-file": (
        {},
        {"chat_template.jinja": SHOW, "additional_chat_templates/tool_use.jinja": "tools"},
    ),
    "old-token-map": (dict(chat_template=SHOW), {"special_tokens_map.json": json.dumps(TOKEN_MAP)}),
    "superseded-token-map": (
        dict(chat_template=SHOW, added_tokens_decoder={}),
        {"special_tokens_map.json": json.dumps(TOKEN_MAP)},
    ),
}


@pytest.mark.parametrize("layout", FOLDERS)
def test_a_folders_files_take_transformers_precedence(driver, smollm, tmp_path, layout):
    config, files = FOLDERS[layout]
    shutil.copyfile(smollm / "tokenizer.json", tmp_path / "tokenizer.json")
    for name, text in (files | {"tokenizer_config.json": json.dumps(TOKENS | config)}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    renderers = Renderers(driver, tmp_path)
    for tools in (None, [], TOOLS):
        assert renderers.compare(None, tools=tools)
