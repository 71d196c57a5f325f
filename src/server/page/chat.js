// The chat page.
import { call, chunksOf, KeyError } from "./server.js";
import { isAtEnd, pictureOf, Turn } from "./turn.js";

const byId = (id) => document.getElementById(id);
const transcript = byId("transcript");
const prompt = byId("prompt");
// These outlive a reload of the tab, as the turns do. The key does not.
const KEPT_FIELDS = ["system", "temperature", "prompt"];
const saved = JSON.parse(sessionStorage.getItem("chat") ?? "{}");

let turns = [];
let models = [];
// Aborts the answer that is being written, if there is one.
let running = null;
// The turn that the next message replaces, with all after it.
let editing = null;
// The data URLs of the next message's images.
let attached = [];

const request = (path, options) => call(path, byId("api-key").value.trim(), options);

function showError(error) {
  byId("error").textContent = error?.message ?? "";
  byId("error").hidden = !error;
  if (error instanceof KeyError) showSettings(true);
}

function showSettings(shown) {
  byId("settings").hidden = !shown;
  byId("show-settings").setAttribute("aria-expanded", shown);
}

function setRunning(controller) {
  running = controller;
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
  // The turns' buttons come and go with it.
  const follows = isAtEnd();
  transcript.setAttribute("aria-busy", Boolean(running));
  if (follows) transcript.scrollTop = transcript.scrollHeight;
}

function showAttached(urls) {
  attached = urls;
  const buttons = urls.map((url, index) => {
    const button = Object.assign(document.createElement("button"), { title: "Remove this image" });
    button.append(pictureOf(url));
    button.addEventListener("click", () => showAttached(urls.toSpliced(index, 1)));
    return button;
  });
  byId("attached").replaceChildren(...buttons);
}

function attach(files) {
  for (const file of files) {
    const reader = new FileReader();
    reader.addEventListener("load", () => showAttached([...attached, reader.result]));
    reader.addEventListener("error", () => showError(reader.error));
    reader.readAsDataURL(file);
  }
}

function showContext() {
  const model = models[byId("model").selectedIndex];
  byId("attach").hidden = !model?.tasks.includes("image");
  const context = model?.max_model_len;
  const used = turns.at(-1)?.usedTokens ?? 0;
  byId("context").textContent = context ? `${used} of ${context} tokens of context` : "";
}

function showTurns(shown) {
  turns = shown;
  transcript.replaceChildren(...turns.map((turn) => turn.node));
  transcript.scrollTop = transcript.scrollHeight;
  showContext();
}

function save() {
  if (running && turns.length > 0) turns.at(-1).ending ||= "stopped";
  const fields = Object.fromEntries(KEPT_FIELDS.map((id) => [id, byId(id).value]));
  const store = (kept) => {
    const chat = { ...fields, model: byId("model").value, turns: kept };
    sessionStorage.setItem("chat", JSON.stringify(chat));
  };
  try {
    store(turns);
  } catch {
    // A tab may store a few megabytes, which one photograph can fill.
    const lost = { images: [], notice: "The images were too large to outlive the reload." };
    store(turns.map((turn) => (turn.images.length > 0 ? { ...turn.toJSON(), ...lost } : turn)));
  }
}

async function showModels() {
  try {
    const { data } = await (await request("v1/models")).json();
    models = data.filter(({ tasks }) => tasks.includes("generate"));
    const chosen = byId("model").value || saved.model;
    const options = models.map(({ id }) => new Option(id, id, false, id === chosen));
    byId("model").replaceChildren(...options);
    showContext();
    showError(models.length > 0 ? null : new Error("No model of this server writes text."));
  } catch (error) {
    showError(error);
  }
}

function chatOf(history, next) {
  const system = byId("system").value.trim();
  const opening = system ? [{ role: "system", content: system }] : [];
  const earlier = history.flatMap((turn) => turn.messages);
  const messages = [...opening, ...earlier, next.messages[0]];
  return { model: byId("model").value || undefined, messages };
}

// How many of the oldest turns must go, to leave the answer room in the model's context.
async function turnsToDrop(history, next, signal) {
  if (history.length === 0) return 0;
  const measure = async (dropped) => {
    const body = JSON.stringify(chatOf(history.slice(dropped), next));
    return (await request("tokenize", { method: "POST", body, signal })).json();
  };
  const { count, max_model_len: context } = await measure(0);
  const limit = context - Math.min(context / 4, 4096);
  if (count <= limit) return 0;
  // More than needed, since the server reads all that is left again after each drop.
  let dropped = 1;
  while (dropped < history.length && (await measure(dropped)).count > limit * 0.75) dropped += 1;
  return dropped;
}

function dropTurns(dropped, next) {
  for (const turn of dropped) Object.assign(turn, { isDropped: true }).draw();
  const total = turns.filter((turn) => turn.isDropped).length;
  const which = total === 1 ? "the first turn" : `the first ${total} turns`;
  next.notice = `The context is full, so the model no longer sees ${which}.`;
}

function requestBody(chat) {
  const temperature = byId("temperature").value;
  return JSON.stringify({
    ...chat,
    temperature: temperature === "" ? undefined : Number(temperature),
    stream: true,
    stream_options: { include_usage: true, continuous_usage_stats: true },
  });
}

async function receive(turn, signal) {
  const history = turns.filter((each) => each !== turn && !each.isDropped);
  try {
    const dropped = await turnsToDrop(history, turn, signal);
    const body = requestBody(chatOf(history.slice(dropped), turn));
    const reply = await request("v1/chat/completions", { method: "POST", body, signal });
    // Only now, so that a question which is too long by itself costs no turns.
    if (dropped > 0) dropTurns(history.slice(0, dropped), turn);
    for await (const chunk of chunksOf(reply)) turn.add(chunk);
  } catch (error) {
    turn.ending = signal.aborted ? "stopped" : "failed";
    if (!signal.aborted) showError(error);
  }
  turn.draw();
}

// In place of `replaced` and all after it, if that is given. False if nothing came of it: the chat is
// then as it was.
async function ask({ question, images }, replaced) {
  const before = turns;
  const turn = new Turn({ question, images });
  showError(null);
  showTurns([...turns.slice(0, replaced ? turns.indexOf(replaced) : undefined), turn]);
  setRunning(new AbortController());
  await receive(turn, running.signal);
  setRunning(null);
  showContext();
  const isInVain = turns.includes(turn) && turn.ending && !turn.content && !turn.reasoning;
  if (isInVain) showTurns(before);
  return !isInVain;
}

function markEditing(turn) {
  editing?.node.classList.remove("editing");
  editing = turn;
  editing?.node.classList.add("editing");
}

function startEditing(turn) {
  markEditing(turn);
  prompt.value = turn?.question ?? "";
  showAttached(turn?.images ?? []);
  prompt.focus();
}

// Without HTTPS a page has no clipboard, so the text is selected for the reader to copy.
async function copy(turn, button) {
  if (!navigator.clipboard) {
    getSelection().selectAllChildren(turn.node.querySelector(".content"));
    return;
  }
  await navigator.clipboard.writeText(turn.content);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

transcript.addEventListener("click", ({ target }) => {
  const turn = turns.find((each) => each.node.contains(target));
  if (target.matches(".copy")) copy(turn, target).catch(showError);
  if (running) return;
  if (target.matches(".edit")) startEditing(turn === editing ? null : turn);
  if (target.matches(".regenerate") && !editing) ask(turn, turn);
});

byId("composer").addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = prompt.value.trim();
  const images = attached;
  if (running || (!text && images.length === 0)) return;
  const replaced = editing;
  markEditing(null);
  prompt.value = "";
  showAttached([]);
  if (await ask({ question: text, images }, replaced)) return;
  showAttached([...images, ...attached]);
  markEditing(replaced);
  prompt.value = prompt.value ? `${text}\n${prompt.value}` : text;
});

prompt.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && editing) startEditing(null);
  // A phone's keyboard has no Shift+Enter, so there Enter starts a new line.
  const isPhone = matchMedia("(pointer: coarse)").matches;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || isPhone) return;
  event.preventDefault();
  byId("composer").requestSubmit();
});

byId("new-chat").addEventListener("click", () => {
  running?.abort();
  markEditing(null);
  showTurns([]);
  showError(null);
  prompt.focus();
});

prompt.addEventListener("paste", ({ clipboardData }) => {
  if (!byId("attach").hidden) attach(clipboardData.files);
});

byId("file").addEventListener("change", ({ target }) => {
  attach(target.files);
  target.value = "";
});

byId("attach").addEventListener("click", () => byId("file").click());
byId("stop").addEventListener("click", () => running?.abort());
byId("show-settings").addEventListener("click", () => showSettings(byId("settings").hidden));
byId("api-key").addEventListener("change", showModels);
byId("model").addEventListener("change", showContext);
addEventListener("pagehide", save);

for (const id of KEPT_FIELDS) byId(id).value = saved[id] ?? "";
showTurns((saved.turns ?? []).map((fields) => new Turn(fields)));
showModels();
