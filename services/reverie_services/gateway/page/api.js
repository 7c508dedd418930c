// Calls to the gateway, and the watch that tells the page of changes and outages.

import { hasSource, notify, refresh, session, settle, state, tell } from "./state.js";

const READ_MILLISECONDS = 20_000;
const WRITE_MILLISECONDS = 70_000; // a little more than the gateway's own limit
const WATCH_MILLISECONDS = 1500;
const PROBE_MILLISECONDS = 5000;
const AGENTS_EVERY = 8; // turns of the watch
const AGENT_PAGES = 20;

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => (value ? sessionStorage.setItem("token", value) : sessionStorage.removeItem("token")),
};

/** As JSON.parse, but a whole number too large for JavaScript keeps its digits, where the browser can. */
export function parsed(text) {
  const exact = (_, value, context) => (Math.abs(value) > Number.MAX_SAFE_INTEGER && typeof value === "number" ? JSON.rawJSON(context.source) : value);
  return JSON.parse(text, JSON.rawJSON && /[^\d.]\d{16}/.test(text) ? exact : undefined);
}

export async function request(path, { body, type = "application/json", signal, bearer = token.get(), patience = READ_MILLISECONDS } = {}) {
  const headers = { "content-type": type, "x-reverie-page": "1", ...(bearer && { authorization: `Bearer ${bearer}` }) };
  const signals = [signal ?? [], AbortSignal.timeout(patience)].flat();
  let response, reply;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal: AbortSignal.any(signals) });
    reply = parsed(await response.text());
  } catch (error) {
    const message = error.name === "TimeoutError" ? "The server did not answer in time." : "The server cannot be reached.";
    throw Object.assign(new Error(message), { code: "unavailable" });
  }
  if (response.status === 401 && bearer === token.get()) tell({ signIn: reply.error.message });
  if (!response.ok) throw Object.assign(new Error(), reply.error ?? { code: "unavailable", message: `The server answered ${response.status}.` });
  return reply;
}

export function get(path, fields, signal) {
  const given = Object.entries(fields).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]));
  return request(`api/${path}?${new URLSearchParams(given)}`, { signal });
}

/** A verb of the chosen agent or file. */
export function call(verb, fields = {}, options = {}) {
  const owner = state.file ? `files/${encodeURIComponent(state.file)}` : `agents/${encodeURIComponent(state.agent)}`;
  return request(`api/${owner}/${verb}`, { ...options, body: JSON.stringify(fields) });
}

/** A read at the chosen moment, with imagined rows. */
export const read = (verb, fields, signal) => call(verb, { as_of: state.at, include_synthetic: true, ...fields }, { signal });

/** Every change goes through here, so none can be made while the past or a file is shown. */
export async function write(verb, fields) {
  if (state.at || state.file) throw new Error("Only the present can be changed.");
  try {
    return await call(verb, fields, { patience: WRITE_MILLISECONDS });
  } finally {
    refresh();
  }
}

/** An event handler whose failure is shown. */
export const reporting = (work) => (event) => work(event).catch((error) => notify(error.message));

async function listAgents() {
  const found = { agents: [], users: {} };
  for (let page = 0, cursor; page < AGENT_PAGES && cursor !== null; page++) {
    const reply = await get("agents", { cursor });
    found.agents.push(...reply.agents);
    Object.assign(found.users, reply.names);
    cursor = reply.cursor;
  }
  tell(found);
  if (!hasSource() && found.agents.length) settle({ agent: found.agents[0] });
}

let seen;
let turn = 0;

async function look() {
  try {
    if (!session.agents || !hasSource() || turn++ % AGENTS_EVERY === 0) await listAgents();
    // An expiry is no event, but it changes a count.
    const stats = hasSource() ? await call("stats", {}, { patience: PROBE_MILLISECONDS }) : {};
    const now = [stats.seq, stats.count, stats.synthetic, stats.pending].join();
    if (now !== seen || session.offline) tell({ offline: null, pulse: session.pulse + 1 });
    seen = now;
  } catch (error) {
    // Any other refusal is about what was asked, and each view shows its own.
    const away = ["unavailable", "timeout", "damaged"].includes(error.code) || (!session.agents && error.code === "forbidden");
    if (away || session.offline) tell({ offline: away ? error.message : null, pulse: session.pulse + !away });
  }
}

export async function watch() {
  if (!document.hidden && !session.signIn) await look();
  setTimeout(watch, WATCH_MILLISECONDS);
}
