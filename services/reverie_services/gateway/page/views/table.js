// Every memory in time order, a page at a time.

import { read } from "../api.js";
import { Field, Form } from "../dialogs.js";
import { memories, names, shown } from "../format.js";
import { html, useState } from "../html.js";
import { Loaded, useLoaded, usePaged } from "../loading.js";
import { Badges, Text, Title } from "../parts.js";
import { go, state } from "../state.js";

const ROWS = 50;
const PREVIEW_CHARACTERS = 600;
const FILTERS = { source: "Source", tags: "Tags", conversation: "Conversation", where: "Metadata" };

/** From JSON, or from `team=rail, floor=2`, in which a number also matches its text. */
function condition(text) {
  const parsed = (json, otherwise) => {
    try {
      return JSON.parse(json);
    } catch {
      return otherwise;
    }
  };
  const pair = (own) => {
    const [, key, value] = /^([^=]+?)\s*=\s*(.*)$/.exec(own) ?? [];
    return key && [key, { $in: [value, parsed(value, value)] }];
  };
  const pairs = names(text).map(pair);
  const found = text.trim().startsWith("{") ? parsed(text) : pairs.every(Boolean) && Object.fromEntries(pairs);
  if (!found) throw new Error('Write a metadata filter as team=rail, or as JSON such as {"floor": {"$gte": 2}}.');
  return found;
}

export function Table() {
  const [imagined, setImagined] = useState(false);
  const filters = () => ({ include_synthetic: imagined, source: state.source, conversation: state.conversation, tags: state.tags && names(state.tags), where: state.where && condition(state.where) });
  const chosen = Object.keys(FILTERS).map((name) => state[name]);
  const page = usePaged(async (cursor, signal) => read("list", { ...filters(), limit: ROWS, cursor }, signal), [state.at, chosen, imagined]);
  const stats = useLoaded(async (signal) => read("stats", filters(), signal), [state.at, chosen]).data;
  const apply = async (typed) => go(Object.fromEntries(Object.keys(FILTERS).map((name) => [name, typed[name]?.trim() || null])));
  const fields = Object.entries(FILTERS).map(([name, label]) => html`
    <${Field} key=${`${name}=${state[name]}`} name=${name} label=${label} value=${state[name]} placeholder=${name === "where" ? "key=value" : ""} />`);
  const rows = (data) => html`
    <table>
      <thead><tr><th>Occurred, UTC</th><th>Memory</th><th>Source</th></tr></thead>
      <tbody>${data.memories.map((memory) => html`<${Row} key=${memory.memory_id} of=${memory} />`)}</tbody>
    </table>`;
  return html`
    <${Title} name="Memories">${stats ? `${memories(stats.count)}, newest first.` : "Newest first."}<//>
    <div class="filters">
      <${Form} submit=${apply} confirm="Filter">${fields}<//>
      ${chosen.some(Boolean) ? html`<button onClick=${() => apply({})}>Clear</button>` : null}
    </div>
    ${stats?.synthetic ? html`<label class="row muted"><input type="checkbox" checked=${imagined} onChange=${() => setImagined(!imagined)} />Also the ${stats.synthetic} imagined</label>` : null}
    <${Loaded} of=${page}>${(data) => (data.memories.length ? rows(data) : html`<p>No memory${chosen.some(Boolean) ? " passes these filters" : ""} at this moment.</p>`)}<//>
    ${page.pager}`;
}

function Row({ of: memory }) {
  return html`
    <tr aria-selected=${memory.memory_id === state.memory} onClick=${() => go({ memory: memory.memory_id })}>
      <td class="muted">${shown(memory.occurred_at)}</td>
      <td>
        <button class="plain"><${Text}>${memory.content.slice(0, PREVIEW_CHARACTERS)}<//></button>
        <${Badges} of=${memory} />${memory.tags.map((tag) => html`<bdi class="tag">${tag}</bdi>`)}
      </td>
      <td class="muted" dir="auto">${memory.source}</td>
    </tr>`;
}
