// The chat page. Its paths are relative, so it also works under a proxy's prefix.
import { element, render } from "./render.js";

const byId = (id) => document.getElementById(id);
const transcript = byId("transcript");
const prompt = byId("prompt");

let messages = [];
// Aborts the answer that is being written, if there is one.
let running = null;

function showError(message) {
  byId("error").textContent = message;
  byId("error").hidden = !message;
}

function showSettings(shown) {
  byId("settings").hidden = !shown;
  byId("show-settings").setAttribute("aria-expanded", shown);
}

function setRunning(controller) {
  running = controller;
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
  transcript.setAttribute("aria-busy", Boolean(running));
}

async function call(path, options = {}) {
  const key = byId("api-key").value.trim();
  const headers = { "Content-Type": "application/json" };
  if (/[^ -~]/.test(key)) throw new Error("An API key has only ASCII characters.");
  if (key) headers.Authorization = `Bearer ${key}`;
  const reply = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401) {
    showSettings(true);
    throw new Error(key ? "The server does not know this API key." : "Enter the server's API key.");
  }
  const body = await reply.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered with status ${reply.status}.`);
}

async function showModel() {
  try {
    byId("model").textContent = (await (await call("v1/models")).json()).data[0].id;
    showError("");
  } catch (error) {
    showError(error.message);
  }
}

async function* chunksOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new Error("The connection closed before the answer ended.");
    const lines = (unread + value).split("\n");
    unread = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

class Answer {
  node = byId("answer").content.firstElementChild.cloneNode(true);
  content = "";
  reasoning = "";
  // Why it is not whole, if it is not.
  ending = "";
  #tokens = 0;
  #first = null;
  #lastTime = 0;
  #frame = null;

  add({ choices: [choice], usage }) {
    this.content += choice?.delta.content ?? "";
    this.reasoning += choice?.delta.reasoning ?? "";
    if (choice?.finish_reason === "length") this.ending = "cut off at the length limit";
    if (usage?.completion_tokens > this.#tokens) {
      this.#tokens = usage.completion_tokens;
      this.#lastTime = performance.now();
      this.#first ??= { tokens: this.#tokens, time: this.#lastTime };
    }
    this.#frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    // A reader who has scrolled up is left there.
    const follows = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;
    this.node.querySelector("details").hidden = !this.reasoning.trim();
    this.node.querySelector(".reasoning").textContent = this.reasoning.trim();
    render(this.node.querySelector(".content"), this.content);
    this.node.querySelector("footer").textContent = this.#summary();
    if (follows) transcript.scrollTop = transcript.scrollHeight;
  }

  // The rate counts from the first token, so reading the prompt is no part of it.
  #summary() {
    if (!this.#first) return this.ending || "Reading…";
    const seconds = (this.#lastTime - this.#first.time) / 1000;
    const rate = (this.#tokens - this.#first.tokens) / seconds;
    const count = this.#tokens === 1 ? "1 token" : `${this.#tokens} tokens`;
    const parts = [count, seconds > 0 && `${rate.toFixed(1)} tokens/s`, this.ending];
    return parts.filter(Boolean).join(" · ");
  }
}

function requestBody(question) {
  const system = byId("system").value.trim();
  const temperature = byId("temperature").value;
  return JSON.stringify({
    messages: [...(system ? [{ role: "system", content: system }] : []), ...messages, question],
    temperature: temperature === "" ? undefined : Number(temperature),
    stream: true,
    stream_options: { include_usage: true, continuous_usage_stats: true },
  });
}

async function receive(question, answer, signal) {
  try {
    const body = requestBody(question);
    const reply = await call("v1/chat/completions", { method: "POST", body, signal });
    for await (const chunk of chunksOf(reply)) answer.add(chunk);
  } catch (error) {
    answer.ending = signal.aborted ? "stopped" : "failed";
    if (!signal.aborted) showError(error.message);
  }
  answer.draw();
}

async function ask(text) {
  const question = { role: "user", content: text };
  const bubble = element("article", text);
  bubble.className = "user";
  const answer = new Answer();
  transcript.append(bubble, answer.node);
  answer.draw();
  transcript.scrollTop = transcript.scrollHeight;

  setRunning(new AbortController());
  await receive(question, answer, running.signal);
  setRunning(null);
  // A new chat has begun.
  if (!bubble.isConnected) return;
  if (answer.ending && !answer.content && !answer.reasoning) {
    // Nothing came of it, so it goes back to be sent again.
    bubble.remove();
    answer.node.remove();
    prompt.value = prompt.value ? `${text}\n${prompt.value}` : text;
    return;
  }
  messages.push(question, { role: "assistant", content: answer.content });
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = prompt.value.trim();
  if (running || !text) return;
  prompt.value = "";
  showError("");
  ask(text);
});

prompt.addEventListener("keydown", (event) => {
  // A phone's keyboard has no Shift+Enter, so there Enter starts a new line.
  const isPhone = matchMedia("(pointer: coarse)").matches;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isPhone) return;
  event.preventDefault();
  byId("composer").requestSubmit();
});

byId("new-chat").addEventListener("click", () => {
  running?.abort();
  messages = [];
  transcript.replaceChildren();
  showError("");
  prompt.focus();
});

byId("stop").addEventListener("click", () => running?.abort());
byId("show-settings").addEventListener("click", () => showSettings(byId("settings").hidden));
byId("api-key").addEventListener("change", showModel);
showModel();
