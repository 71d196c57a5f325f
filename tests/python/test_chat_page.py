"""The chat page in headless Chromium.

To renew docs/chat-page.png, run this file with OCTAVO_SCREENSHOT set to that path.
"""

import json
import os
import re
import shutil

import pytest
from support.dummy_server import serve_dummy
from support.seeing import noise_image, seeing_model
from support.server import serve, wait_until
from support.tiny import smollm_snapshot

MARKUP = '<img src="/taken" onerror="document.title = 1"><script>document.title = 1</script>'
# Stands in for the server, whose random model cannot be told what to say. Byte by byte, so that
# every line and character is split.
REPLAY = """
    const bytes = new TextEncoder().encode(arguments[0]);
    const real = window.fetch;
    const replayed = async () => new Response(new ReadableStream({start(stream) {
      for (const byte of bytes) stream.enqueue(Uint8Array.of(byte));
      stream.close();
    }}));
    window.fetch = (path, options) => (path === "tokenize" ? real(path, options) : replayed());"""
RECORD_BODIES = """
    const real = window.fetch;
    window.bodies = [];
    window.fetch = (path, options) => {
      if (path !== "tokenize") bodies.push(options.body);
      return real(path, options);
    };"""


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs Debian's chromium and chromium-driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    # Containers run as root, where Chromium's sandbox cannot start. It can reach only our server.
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "localhost,127.0.0.1")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
            yield started


@pytest.fixture(scope="module")
def server():
    with serve_dummy("--override-generation-config.max_new_tokens", 300) as started:
        yield started


class Page:
    def __init__(self, browser, server, width=800, height=560):
        self.browser = browser
        # A new tab has no chat in it.
        browser.switch_to.new_window("tab")
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.get_log("browser")
        browser.get(server.url)
        wait_until(lambda: self["#model"].text or self["#error"].text)

    def __getitem__(self, selector):
        return self.all(selector)[-1]

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def send(self, text):
        self["#prompt"].send_keys(text + "\n")

    def ask(self, text):
        self.send(text)
        wait_until(self["#send"].is_displayed)

    def replay(self, *deltas, end="data: [DONE]\n\n"):
        chunks = [json.dumps({"choices": [{"delta": one}]}, ensure_ascii=False) for one in deltas]
        events = "".join(f": keep-alive\n\ndata: {chunk}\n\n" for chunk in chunks)
        self.browser.execute_script(REPLAY, events + end)
        self.ask("Go")


def test_chat_sends_its_history_and_asks_no_other_server(browser, server):
    page = Page(browser, server)
    assert page["#model"].text == "tiny"
    browser.execute_script(RECORD_BODIES)
    page["#show-settings"].click()
    page["#system"].send_keys("Be brief.")
    page["#temperature"].send_keys("0")
    page.ask("One")
    assert re.fullmatch(r"300 tokens · [\d.]+ tokens/s · cut off.*", page["footer"].text)
    page.ask("Two")
    page["#new-chat"].click()
    page.ask("Three")
    first, second, third = map(json.loads, browser.execute_script("return bodies"))
    whole = server.post("/v1/chat/completions", {"messages": first["messages"], "temperature": 0})
    texts = ["Be brief.", "One", whole["choices"][0]["message"]["content"], "Two"]
    assert [message["content"] for message in second["messages"]] == texts
    assert [message["content"] for message in third["messages"]] == ["Be brief.", "Three"]

    fetched = browser.execute_script("return performance.getEntriesByType('resource')")
    assert fetched and all(entry["name"].startswith(server.url + "/") for entry in fetched)
    assert browser.get_log("browser") == []


def test_a_full_chat_drops_its_oldest_turns_and_says_so(browser):
    flags = ["--max-model-len", 256, "--override-generation-config.max_new_tokens", 3]
    with serve_dummy(*flags) as small:
        page = Page(browser, small)
        browser.execute_script(RECORD_BODIES)
        page["#show-settings"].click()
        page["#system"].send_keys("Be brief.")
        questions = [letter * 40 for letter in "abcde"]
        for question in questions:
            page.ask(question)
            assert not page["#error"].is_displayed() and page["footer"].text.startswith("3 tokens")
        dropped = [bubble.text for bubble in page.all(".user.dropped")]
        system, *sent = json.loads(browser.execute_script("return bodies")[-1])["messages"]
        assert system["content"] == "Be brief." and len(dropped) > 1
        assert dropped + [message["content"] for message in sent[::2]] == questions
        assert f"no longer sees the first {len(dropped)} turns" in page[".notice:not(:empty)"].text

        page.ask("f" * 300)
        assert "Shorten it" in page["#error"].text
        assert len(page.all(".user.dropped")) == len(dropped)


def test_reasoning_is_folded_and_code_is_a_block(browser, server):
    page = Page(browser, server)
    code = "def é():\n    return '**😀**'\n\n```"
    page.replay(
        {"reasoning": "Let me think.", "reasoning_content": "Let me think."},
        {"content": "Use `f` **now**:\n``"},
        {"content": f"``python\n{code}\n````\nDone.\n```\nopen"},
    )
    assert [block.get_property("textContent") for block in page.all("pre")] == [code, "open"]
    assert [block.text for block in page.all(".content p")] == ["Use f now:", "Done."]
    assert (page["p code"].text, page["strong"].text) == ("f", "now")
    assert not page[".reasoning"].is_displayed()
    page["summary"].click()
    assert page[".reasoning"].text == "Let me think."


MARKDOWN = """\
# Plan
3. *one*
   - inner `a|b`

     ```
     code
     ```
4. 2 * 3 * 4

| name | size |
| --- | ---: |
| **a** \\| b | 1 |

> quoted
---
"""


def test_markdown_has_headings_lists_and_tables(browser, server):
    page = Page(browser, server)
    page.replay({"content": MARKDOWN})
    tags = [block.tag_name for block in page.all(".content > *")]
    assert tags == ["h2", "ol", "table", "blockquote", "hr"]
    assert (page["ol"].get_attribute("start"), page["em"].text) == ("3", "one")
    assert (page["ol ul p"].text, page["ol ul pre"].text) == ("inner a|b", "code")
    assert page["ol > li"].text == "2 * 3 * 4"
    assert [cell.text for cell in page.all("th, td")] == ["name", "size", "a | b", "1"]
    assert page["td"].value_of_css_property("text-align") == "right"

    page.replay({"content": " # T\n\\*a\\* ***b*** ~~c~~\n\n    if x:\n      y"})
    shown = page.all(".content")[-1].get_property("innerHTML")
    assert shown == (
        "<h2>T</h2><p>*a* <em><strong>b</strong></em> <del>c</del></p>"
        "<pre><code>if x:\n  y</code></pre>"
    )

    page.replay({"content": "> - " * 3000 + "deep"})
    assert page.all(".content")[-1].text.endswith("deep") and not page["#error"].is_displayed()


def test_turns_are_copied_edited_made_again_and_outlive_a_reload(browser):
    flags = ["--override-generation-config.max_new_tokens", 3, "--max-model-len", 500]
    with serve_dummy(*flags, "--served-model-name", "b", "--api-key", "secret", name="a") as server:
        page = Page(browser, server)
        page["#api-key"].send_keys("secret\t")
        wait_until(lambda: [each.text for each in page.all("option")] == ["a", "b"])
        page["option"].click()
        browser.execute_script(RECORD_BODIES)
        for question in ("One", "Two", "Three"):
            page.ask(question)
        page.all(".edit")[1].click()
        page.ask(" more")
        page[".regenerate"].click()
        wait_until(lambda: len(browser.execute_script("return bodies")) == 5)
        wait_until(page["#send"].is_displayed)
        *_, edited, again = map(json.loads, browser.execute_script("return bodies"))
        assert edited == again and again["model"] == "b"
        assert [message["content"] for message in again["messages"][::2]] == ["One", "Two more"]
        assert re.fullmatch(r"[1-9]\d+ of 500 tokens of context", page["#context"].text)

        browser.execute_script(
            "navigator.clipboard.writeText = async (text) => (window.copied = text); 0"
        )
        page.all(".copy")[0].click()
        assert browser.execute_script("return copied") == again["messages"][1]["content"]

        shown = [each.text for each in page.all(".user, .content, footer")]
        browser.refresh()
        wait_until(lambda: "API key" in page["#error"].text)
        assert [each.text for each in page.all(".user, .content, footer")] == shown
        assert "secret" not in browser.execute_script("return JSON.stringify(sessionStorage)")


def test_an_image_goes_with_its_question_and_stays_in_the_chat(browser, tmp_path):
    noise_image(64, 96).save(tmp_path / "noise.png")
    with serve(seeing_model("qwen3_5"), "--override-generation-config.max_new_tokens", 2) as server:
        page = Page(browser, server)
        assert page["#attach"].is_displayed()
        browser.execute_script(RECORD_BODIES)
        page["#file"].send_keys(str(tmp_path / "noise.png"))
        wait_until(lambda: page.all("#attached img"))
        page.ask("One")
        page.ask("Two")
        assert not page["#error"].is_displayed()
        messages = json.loads(browser.execute_script("return bodies")[1])["messages"]
        assert [part["type"] for part in messages[0]["content"]] == ["image_url", "text"]
        assert messages[2]["content"] == "Two"
        browser.refresh()
        wait_until(lambda: [each.get_property("naturalWidth") for each in page.all("img")] == [64])


def test_an_edit_that_fails_loses_no_turn(browser, server):
    page = Page(browser, server)
    for text in ("first", "second"):
        page.replay({"content": text})
    page.all(".edit")[0].click()
    page.replay(end="")
    assert [each.text for each in page.all(".content")] == ["first", "second"]
    assert page["#prompt"].get_property("value") == "GoGo"


def test_markup_from_the_model_or_the_user_stays_text(browser, server):
    page = Page(browser, server)
    page.ask(MARKUP)
    assert page[".user"].text == MARKUP
    text = f"{MARKUP} `{MARKUP}` **{MARKUP}** ![a](/taken)\n```{MARKUP}\n{MARKUP}\n```"
    error = json.dumps({"error": {"message": MARKUP}})
    page.replay({"reasoning": MARKUP}, {"content": text}, end=f"data: {error}\n\n")
    assert page[".assistant"].get_property("textContent").count(MARKUP) == 5
    assert page["#error"].text == MARKUP
    assert page.all("body img, body script, body a") == [] and browser.title == "Octavo"


def test_policy_forbids_markup_even_to_the_pages_own_script(browser, server):
    Page(browser, server)
    attempt = "try { document.body.innerHTML = '<b>' } catch (error) { return error.message }"
    assert "TrustedHTML" in browser.execute_script(attempt)
    assert "default-src 'none'" in server.exchange("GET", "/")[1]["content-security-policy"]


def test_stream_that_breaks_off_says_so(browser, server):
    page = Page(browser, server)
    page.replay({"content": "Half"}, end="")
    assert page[".content"].text == "Half" and "closed before" in page["#error"].text


def test_answer_shows_as_it_comes_and_stop_cancels_it(browser):
    with serve_dummy("--hf-overrides.num_hidden_layers", 64) as slow:
        page = Page(browser, slow)
        page.send("Go on")
        wait_until(lambda: "tokens/s" in page["footer"].text and page[".content"].text)
        page["#stop"].click()
        wait_until(lambda: slow.metric("vllm:request_success_total", finished_reason="abort"))
        wait_until(page["#send"].is_displayed)
        assert page["footer"].text.endswith("stopped") and not page["#error"].is_displayed()


def test_key_is_asked_for_and_the_question_is_kept(browser):
    with serve_dummy("--api-key", "k", "--override-generation-config.max_new_tokens", 3) as locked:
        page = Page(browser, locked)
        page.ask("Hello")
        assert "API key" in page["#error"].text and page.all("article") == []
        page["#api-key"].send_keys("k")
        page.ask("")
        assert page[".user"].text == "Hello" and page["footer"].text.startswith("3 tokens")


def test_everything_fits_a_phone(browser, server):
    page = Page(browser, server, width=320, height=568)
    page["#show-settings"].click()
    page.replay({"content": f"{'w' * 300}\n```\n{'x' * 300}\n```\n" + "line\n" * 50})
    for part in page.all("header button, form button, input, select, textarea"):
        if part.is_displayed():
            box = part.rect
            assert 0 <= box["x"] <= 320 - box["width"] and 0 <= box["y"] <= 568 - box["height"]
    assert [page[part].get_property("scrollWidth") for part in ("html", "main")] == [320, 320]


def test_the_end_of_an_answer_stays_in_view(browser, server):
    page = Page(browser, server)
    view = page["#transcript"]
    for _ in range(5):
        page.replay({"content": "line"})
        whole, top, height = map(view.get_property, ("scrollHeight", "scrollTop", "clientHeight"))
        assert whole - top - height < 2
    assert top > 0


@pytest.mark.slow
def test_real_model_writes_a_code_block(browser):
    name = "SmolLM2-360M-Instruct" if "OCTAVO_SCREENSHOT" in os.environ else "SmolLM2-135M-Instruct"
    smollm = smollm_snapshot(f"HuggingFaceTB/{name}")
    flags = ["-q", "int8", "--override-generation-config.temperature", 0]
    with serve(smollm, *flags, "--served-model-name", name) as real:
        page = Page(browser, real, height=660)
        page.ask("What is the capital of France?")
        assert "Paris" in page[".content"].text
        page.ask("Write a Python function that adds two numbers.")
        assert "def " in page.all("pre")[0].text
        if path := os.environ.get("OCTAVO_SCREENSHOT"):
            assert browser.save_screenshot(path)
