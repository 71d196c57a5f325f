// One question and its answer, as they are shown.
import { render } from "./render.js";

const transcript = document.getElementById("transcript");

// A reader who has scrolled up is left there.
export const isAtEnd = () =>
  transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;

export const pictureOf = (src) => Object.assign(new Image(), { src, alt: "An attached image" });

export class Turn {
  node = document.getElementById("turn").content.firstElementChild.cloneNode(true);
  question = "";
  // Data URLs.
  images = [];
  content = "";
  reasoning = "";
  // Why the answer is not whole, if it is not.
  ending = "";
  tokens = 0;
  rate = 0;
  // Of the whole chat up to here, as the model read it.
  usedTokens = 0;
  // The model no longer sees it.
  isDropped = false;
  // What is said above it, if earlier turns were dropped for its sake.
  notice = "";
  #first = null;
  #frame = null;

  // With some of the fields above.
  constructor(fields) {
    Object.assign(this, fields);
    this.node.querySelector(".images").append(...this.images.map(pictureOf));
    this.draw();
  }

  toJSON() {
    return { ...this, node: undefined };
  }

  get messages() {
    const pictures = this.images.map((url) => ({ type: "image_url", image_url: { url } }));
    const parts = [...pictures, { type: "text", text: this.question }];
    return [
      { role: "user", content: pictures.length > 0 ? parts : this.question },
      { role: "assistant", content: this.content },
    ];
  }

  add({ choices: [choice], usage }) {
    this.content += choice?.delta.content ?? "";
    this.reasoning += choice?.delta.reasoning ?? "";
    if (choice?.finish_reason === "length") this.ending = "cut off at the length limit";
    if (usage?.completion_tokens > this.tokens) {
      this.tokens = usage.completion_tokens;
      this.usedTokens = usage.total_tokens;
      // The rate counts from the first token, so reading the prompt is no part of it.
      this.#first ??= { tokens: this.tokens, time: performance.now() };
      const seconds = (performance.now() - this.#first.time) / 1000;
      if (seconds > 0) this.rate = (this.tokens - this.#first.tokens) / seconds;
    }
    this.#frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    const follows = isAtEnd();
    const part = (selector) => this.node.querySelector(selector);
    for (const each of this.node.querySelectorAll("article")) {
      each.classList.toggle("dropped", this.isDropped);
    }
    part(".notice").textContent = this.notice;
    if (part(".user").textContent !== this.question) part(".user").textContent = this.question;
    part("details").hidden = !this.reasoning.trim();
    part(".reasoning").textContent = this.reasoning.trim();
    render(part(".content"), this.content);
    part("footer").textContent = this.#summary();
    if (follows) transcript.scrollTop = transcript.scrollHeight;
  }

  #summary() {
    if (this.tokens === 0) return this.ending || "Reading…";
    const count = this.tokens === 1 ? "1 token" : `${this.tokens} tokens`;
    const parts = [count, this.rate > 0 && `${this.rate.toFixed(1)} tokens/s`, this.ending];
    return parts.filter(Boolean).join(" · ");
  }
}
