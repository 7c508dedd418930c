// The top of the page: whose memory, which view, the search, and what state all that is in.

import { reporting, request, token } from "./api.js";
import { edit, rollBack } from "./changing.js";
import { ask, signOut } from "./dialogs.js";
import { shown } from "./format.js";
import { html } from "./html.js";
import { adjust, go, isWritable, nameOf, session, state, tell } from "./state.js";

const AFRESH = { at: null, since: null, memory: null, source: null, tags: null, conversation: null, where: null };
const KEYS = {
  "/": "Search",
  "1 to 9": "The views",
  "← →": "Step through time",
  Space: "Play or pause",
  Esc: "Close a memory",
  "n p": "On the map: the next or previous memory",
  "+ − 0": "On the map: zoom in, zoom out, reset",
  "?": "These keys",
};
const darkByDefault = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? (darkByDefault.matches ? "dark" : "light");
  tell({});
}

function switchTheme() {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
}

darkByDefault.onchange = applyTheme;
applyTheme();

export function showKeys() {
  ask({ title: "Keys", body: html`<dl>${Object.entries(KEYS).map(([key, meaning]) => html`<dt><code>${key}</code></dt><dd>${meaning}</dd>`)}</dl>` });
}

async function openFile({ target }) {
  const [body] = target.files;
  target.value = ""; // or choosing the same file again would be no change
  const { id } = await request("api/files", { body, type: "application/octet-stream", patience: 120_000 });
  go({ ...AFRESH, file: id });
  tell({ pulse: session.pulse + 1, notice: null });
}

export function Header({ views, current }) {
  const agents = [...new Set([...(session.agents ?? []), state.agent ?? []].flat())];
  const tab = ([key, { name }]) => html`<button aria-current=${key === current ? "page" : null} onClick=${() => go({ view: key })}>${name}</button>`;
  return html`
    <header>
      <h1>Reverie</h1>
      <select id="agent" aria-label="Agent" hidden=${!agents.length && !state.file} onChange=${({ target }) => go({ ...AFRESH, agent: target.value, file: null })}>
        ${agents.map((agent) => html`<option key=${agent} value=${agent} selected=${!state.file && agent === state.agent}>${nameOf(agent)}</option>`)}
        ${state.file ? html`<option key="" selected disabled>A file</option>` : null}
      </select>
      <input id="search" type="search" dir="auto" aria-label="Search" placeholder="Search this moment, or give an id" value=${state.q ?? ""}
        onInput=${({ target }) => adjust({ q: target.value, memory: null })} />
      <button disabled=${!isWritable()} onClick=${() => edit()}>Add</button>
      <button onClick=${() => document.getElementById("file").click()}>Open .hrm</button>
      <input id="file" type="file" accept=".hrm" hidden onChange=${reporting(openFile)} />
      <button aria-label="Switch between light and dark" onClick=${switchTheme}>◐</button>
      <button aria-label="Keys" onClick=${showKeys}>?</button>
      ${token.get() ? html`<button onClick=${signOut}>Sign out</button>` : null}
      <nav aria-label="Views">${Object.entries(views).map(tab)}<${Standing} /></nav>
    </header>`;
}

/** It has a line of its own from the start, so that going into the past moves nothing. */
function Standing() {
  const past = html`<span>As of ${shown(state.at ?? 0)} UTC, read-only</span>`;
  return html`
    <span id="standing" class="row">
      ${session.offline ? html`<span class="problem" role="alert" title=${session.offline}>Offline</span>` : null}
      ${state.file ? html`<span>A file, read-only</span><button onClick=${() => go({ ...AFRESH, file: null })}>Close the file</button>` : null}
      ${state.at && !state.file ? html`${past}<button onClick=${reporting(() => rollBack())}>Roll back to this moment</button>` : null}
    </span>`;
}
