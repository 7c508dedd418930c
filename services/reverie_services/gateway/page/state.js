// What is being looked at, which lives in the URL, and what is known of the server.
// After any change the whole page is drawn again, and Preact touches only what differs.

import { moment } from "./format.js";

const KEYS = ["agent", "file", "view", "at", "since", "q", "memory", "source", "tags", "conversation", "where"];
const SETTLED_MILLISECONDS = 300;

export const state = {};
export const session = {
  pulse: 0, // rises when anything that was read may have changed
  offline: null, // why the server cannot be reached
  signIn: null, // while it wants a token: how to get one
  agents: null,
  users: {},
  notice: null,
  dialog: null,
};

let redraw = () => {};
let saving;

export const onChange = (listener) => (redraw = listener);
export const isWritable = () => Boolean(state.agent) && !state.at && !state.file;
export const owner = () => state.file ?? state.agent;
export const hasSource = () => Boolean(state.agent || state.file);
export const nameOf = (agent) => (Object.hasOwn(session.users, agent) ? session.users[agent] : agent);

export function tell(changes) {
  Object.assign(session, changes);
  redraw();
}

export const refresh = () => tell({ pulse: session.pulse + 1 });
export const notify = (text, action) => tell({ notice: { text, action, owner: owner() } });

/** A step that Back undoes. */
export function go(changes) {
  if (saving) save();
  Object.assign(state, changes);
  save();
  redraw();
}

/** Typing, dragging and playing make one step, once they pause. */
export function adjust(changes) {
  Object.assign(state, changes);
  clearTimeout(saving);
  saving = setTimeout(save, SETTLED_MILLISECONDS);
  redraw();
}

/** A change that nobody asked for, and so is no step. */
export function settle(changes) {
  Object.assign(state, changes);
  history.replaceState(null, "", address());
  redraw();
}

function address() {
  return `?${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
}

function save() {
  saving = clearTimeout(saving);
  if (address() !== (location.search || "?")) history.pushState(null, "", address());
}

function load() {
  saving = clearTimeout(saving);
  const query = new URLSearchParams(location.search);
  const given = Object.fromEntries(KEYS.map((key) => [key, query.get(key) || null]));
  const bad = ["at", "since"].find((key) => given[key] && !moment(given[key]));
  settle({ ...given, at: moment(given.at), since: moment(given.since) });
  if (bad) notify(`The link's “${bad}=${given[bad]}” is no time such as 2026-05-15T14:00Z, and was left out.`);
}

addEventListener("popstate", load);
load();
