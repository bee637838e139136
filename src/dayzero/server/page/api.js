// Calls to the server. Addresses are relative, so that a proxy may add a prefix.

import { element, field, hint } from "./dom.js";

const TIME_LIMIT_MS = 40_000; // a write may queue for 30 seconds
const KEY_NAME = `dayzero key for ${new URL(".", location)}`;
let keyPrompt = null;

export const get = (path, parameters = {}) => call(`${path}?${new URLSearchParams(parameters)}`);
export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });
export const getHistory = (user, page) => get(`v1/users/${encodeURIComponent(user)}`, page);
export const isKnownUser = async (user) => (await getHistory(user, { limit: 0 })).known;

/** Null if no item has this id. */
export async function getItem(item) {
  try {
    return await get(`v1/items/${encodeURIComponent(item)}`);
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

/** An event that is sent twice with one id counts once. */
export function newEventId() {
  return `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
}

async function call(path, request) {
  const key = sessionStorage.getItem(KEY_NAME);
  const response = await send(path, request, key);
  if (response.status === 401) {
    if (key === sessionStorage.getItem(KEY_NAME)) await (keyPrompt ??= askForKey(key !== null));
    return call(path, request);
  }
  if (response.ok) return response.json();
  throw Object.assign(new Error(await problem(response)), { status: response.status });
}

async function send(path, request, key) {
  const headers = { "Content-Type": "application/json", "X-Requested-With": "fetch" };
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  try {
    return await fetch(path, { ...request, headers, signal: AbortSignal.timeout(TIME_LIMIT_MS) });
  } catch {
    throw new Error("The server did not answer.");
  }
}

async function problem(response) {
  const { detail } = await response.json().catch(() => ({})); // a proxy's error page is not JSON
  if (!Array.isArray(detail)) return detail ?? `The server answered with status ${response.status}.`;
  const [{ loc, msg }] = detail;
  return loc.length > 1 ? `${loc.slice(1).join(".")}: ${msg}` : msg;
}

function askForKey(wasRefused) {
  const form = element(
    "form",
    { method: "dialog" },
    element("h2", "This server needs its API key"),
    element("p", "Whoever runs the server has it. It is the value of DAYZERO_API_KEY, or in the --api-key-file."),
    wasRefused && element("p.bad", "That key was refused."),
    field("API key", { name: "key", type: "password", required: true }),
    element("button", "Continue"),
    hint("It is kept until you close this tab."),
  );
  const dialog = element("dialog", form);
  dialog.onclose = () => dialog.isConnected && dialog.showModal(); // nothing can be shown without the key
  document.body.append(dialog);
  dialog.showModal();

  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(KEY_NAME, form.elements.key.value.trim());
      keyPrompt = null;
      dialog.remove();
      resolve();
    };
  });
}
