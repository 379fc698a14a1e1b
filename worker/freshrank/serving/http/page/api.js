// Requests to the server. One that lacks the key waits until it has been typed in.

import { byId } from "./dom.js";

const PATIENCE_MS = 10_000; // longer than the server waits for Kafka

// `serve --random-key` prints a link with the key in its fragment, which browsers never send.
const linked = new URLSearchParams(location.hash.slice(1)).get("key");
if (linked) {
  sessionStorage.apiKey = linked;
  history.replaceState(null, "", location.pathname);
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);
export const post = (path, value) => request(path, { method: "POST", body: JSON.stringify(value) });

async function request(url, options) {
  const key = sessionStorage.apiKey ?? "";
  const bytes = String.fromCharCode(...new TextEncoder().encode(key)); // a header holds no other characters
  const response = await fetch(url, {
    ...options,
    headers: { "Content-Type": "application/json", Authorization: `Bearer ${bytes}` },
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(({ name }) => {
    throw new Error(name === "TimeoutError" ? "the server, or Redis, is not answering" : "cannot reach the server");
  });
  if (response.status === 401) {
    if (key === (sessionStorage.apiKey ?? "")) await askForKey(key);
    return request(url, options);
  }
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.detail?.[0]?.msg ?? `the server answered ${response.status}`);
}

function askForKey(refused) {
  byId("wrong-key").hidden = !refused;
  byId("lock").showModal();
  return new Promise((resolve) => byId("lock").addEventListener("close", resolve, { once: true }));
}

byId("lock").onsubmit = () => (sessionStorage.apiKey = byId("key").value);
