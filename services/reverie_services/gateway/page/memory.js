// One memory, with its conversation, its relations and its versions.

import { read, reporting, write } from "./api.js";
import { edit, erase, forget } from "./changing.js";
import { shown } from "./format.js";
import { html, useState } from "./html.js";
import { Loaded, useLoaded } from "./loading.js";
import { Badges, Card, Cards, Difference, memoryOrNull, Text } from "./parts.js";
import { go, isWritable, state } from "./state.js";

const VERSIONS_AT_A_TIME = 10;
const TURNS = 3;
const ENDINGS = { forget: "Forgotten", expiry: "Expired" };

async function story(id, signal) {
  const versions = [];
  let page = {};
  do {
    page = await read("history", { memory_id: id, cursor: page.cursor }, signal);
    versions.push(...page.versions);
  } while (page.cursor);
  return { versions, pruned: page.pruned, current: await memoryOrNull(id, { context: TURNS }, signal) };
}

export function MemoryPanel({ id, links }) {
  const loaded = useLoaded((signal) => story(id, signal), [id, state.at]);
  return html`
    <div class="row"><h2 class="grow">Memory</h2><button aria-label="Close" onClick=${() => go({ memory: null })}>✕</button></div>
    <${Loaded} of=${loaded}>${(data) => html`<${Story} ...${data} links=${links} />`}<//>`;
}

function Story({ versions, pruned, current, links }) {
  const memory = current ?? versions.at(-1);
  if (!memory) return html`<p>There is no such memory at this moment.</p>`;
  const linked = (kind, near, far) => links.filter((link) => link.kind === kind && link[near] === memory.memory_id).map((link) => link[far]);
  const ending = memory.ended_at ? `${ENDINGS[memory.ended_by] ?? "Ended"} on ${shown(memory.ended_at)}.` : "It ended with a memory that it came from.";
  const quotedAt = versions.find((version) => String(version.derived_from) === String(memory.derived_from))?.seq;
  const related = (title, ids, at) => (ids.length ? html`<h3>${title}</h3><${Cards} ids=${ids} quotedAt=${at} />` : null);
  return html`
    ${current ? null : html`<p class="problem">${ending}</p>`}
    <div class="card whole ${current ? "" : "ended"}"><${Text}>${memory.content}<//><${Badges} of=${memory} /></div>
    <${Actions} memory=${memory} isCurrent=${Boolean(current)} />
    <${Fields} of=${attributes(memory)} />
    ${Object.keys(memory.metadata).length ? html`<h3>Metadata</h3><${Fields} of=${memory.metadata} />` : null}
    ${related("Superseded by", memory.superseded_by ? [memory.superseded_by] : [])}
    ${current?.before.length || current?.after.length ? html`<${Conversation} around=${current} />` : null}
    ${related("Came from", memory.derived_from, quotedAt)}
    ${related("Led to", linked("derived", "source", "target"))}
    ${related("Linked with", [...linked("link", "source", "target"), ...linked("link", "target", "source")])}
    ${versions.length > 1 || pruned ? html`<${Versions} versions=${versions} pruned=${pruned} />` : null}`;
}

function attributes(memory) {
  const { memory_id: id, source, conversation, importance } = memory;
  const times = { occurred: shown(memory.occurred_at), recorded: shown(memory.ts), expires: memory.expires_at && shown(memory.expires_at) };
  const all = { id, source, conversation, tags: memory.tags.join(", "), importance, ...times };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value || value === 0));
}

function Fields({ of: fields }) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return html`<dl>${Object.entries(fields).map(([name, value]) => html`<dt dir="auto">${name}</dt><dd dir="auto">${text(value)}</dd>`)}</dl>`;
}

function Actions({ memory, isCurrent }) {
  if (!isWritable()) return html`<p class="muted">${state.file ? "A file" : "The past"} is read-only.</p>`;
  const id = memory.memory_id;
  const button = (name, work, style) => html`<button key=${name} class=${style} onClick=${reporting(async () => work())}>${name}</button>`;
  const buttons = [
    isCurrent && button("Edit", () => edit(memory)),
    isCurrent && button("Forget", () => forget(id)),
    memory.ended_by === "forget" && button("Unforget", () => write("unforget", { memory_id: id })),
    isCurrent && memory.superseded_by && button("Still true", () => write("supersede", { memory_id: id, by: memory.superseded_by, undo: true })),
    button("Erase", () => erase(memory), "danger"),
  ];
  return html`<div class="row">${buttons.filter(Boolean)}</div>`;
}

function Conversation({ around }) {
  const whole = () => go({ view: "table", conversation: around.conversation, source: null, tags: null, where: null });
  const cards = (turns) => turns.map((turn) => html`<${Card} key=${turn.memory_id} of=${turn} />`);
  return html`
    <h3>In its conversation</h3>
    ${cards(around.before)}
    <div class="card here"><${Text}>${around.content}<//></div>
    ${cards(around.after)}
    <button onClick=${whole}>The whole conversation</button>`;
}

function Versions({ versions, pruned }) {
  const [size, setSize] = useState(VERSIONS_AT_A_TIME);
  const card = (version, index) => html`
    <div key=${version.seq} class="card whole">
      <span class="muted">${shown(version.ts)} ${version.ended_at ? `until ${shown(version.ended_at)} (${version.ended_by})` : "onwards"}</span>
      ${index ? html`<${Difference} from=${versions[index - 1]} to=${version} />` : html`<${Text}>${version.content}<//>`}
    </div>`;
  const first = Math.max(versions.length - size, 0);
  return html`
    <h3>Versions</h3>
    ${versions.slice(first).map((version, index) => card(version, first + index)).reverse()}
    ${first ? html`<button onClick=${() => setSize(size + VERSIONS_AT_A_TIME)}>${first} earlier</button>` : null}
    ${pruned ? html`<p class="muted">Retention has removed earlier versions.</p>` : null}`;
}
