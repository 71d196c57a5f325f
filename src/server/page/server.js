// Requests to the server. Paths are relative, so the page also works under a proxy's prefix.

export class KeyError extends Error {}

export async function call(path, key, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (/[^ -~]/.test(key)) throw new Error("An API key has only ASCII characters.");
  if (key) headers.Authorization = `Bearer ${key}`;
  const reply = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401) {
    throw new KeyError(key ? "The server does not know this API key." : "Enter the server's API key.");
  }
  const body = await reply.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered with status ${reply.status}.`);
}

export async function* chunksOf(reply) {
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
