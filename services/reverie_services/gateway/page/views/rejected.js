// Events that are in the log, and changed nothing.

import { call, get } from "../api.js";
import { shown } from "../format.js";
import { html, useState } from "../html.js";
import { Loaded, usePaged } from "../loading.js";
import { Text, Title } from "../parts.js";
import { nameOf, state } from "../state.js";

const FIELDS = { order: "newest", payloads: true, limit: 25 };
const MILLISECONDS = 3000;

export function Rejected() {
  const [onlyOwn, setOnlyOwn] = useState(false);
  const own = (cursor, signal) => call("rejected", { ...FIELDS, cursor }, { signal });
  // A token for some agents may see only theirs.
  const all = (cursor, signal) => get("rejected", { ...FIELDS, cursor }, signal).catch((error) => (error.code === "forbidden" ? own(cursor, signal) : Promise.reject(error)));
  const substrate = (cursor, signal) => get("substrate/rejected", { ...FIELDS, cursor }, signal);
  const title = html`<${Title} name="Rejected events">They are in the log, and changed nothing. The newest come first, whatever the slider says.<//>`;
  if (state.file) return html`${title}<p>A file holds none.</p>`;
  return html`
    ${title}
    ${state.agent ? html`<label class="row"><input type="checkbox" onChange=${({ target }) => setOnlyOwn(target.checked)} />Only this agent's</label>` : null}
    <${List} key=${String(onlyOwn)} name="Of memories" load=${onlyOwn ? own : all} />
    ${onlyOwn ? null : html`<${List} name="Of the substrate, the last 100" load=${substrate} />`}`;
}

function List({ name, load }) {
  const page = usePaged(load, [], MILLISECONDS);
  const card = ({ agent, seq, stored_at, kind, reason, payload }) => html`
    <div key=${seq} class="card whole">
      <${Text}>${reason}<//>
      <span class="muted"><bdi>${nameOf(agent)}</bdi> · <bdi>${kind}</bdi> · sequence ${seq} · ${shown(stored_at)}</span>
      ${payload ? html`<pre>${payload}</pre>` : null}
    </div>`;
  return html`<h3>${name}</h3><${Loaded} of=${page}>${({ rejected }) => (rejected.length ? rejected.map(card) : html`<p class="muted">None.</p>`)}<//>${page.pager}`;
}
