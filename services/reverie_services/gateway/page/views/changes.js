// What differs between two moments.

import { call } from "../api.js";
import { number, shown } from "../format.js";
import { html, useRef } from "../html.js";
import { Loaded, usePaged } from "../loading.js";
import { Card, Difference, TimeField, Title } from "../parts.js";
import { adjust, state } from "../state.js";

const ROWS = 50;
const DAY = 86_400_000;
const KINDS = ["revised", "forgotten", "expired", "added"];

export function Changes({ timeline: { whole } }) {
  // By default, the last quarter of the history. It is fixed at first sight, so that no write moves it.
  const history = useRef();
  if (whole && history.current?.start !== whole.start) history.current = whole;
  const [first, last] = [history.current?.start, history.current?.end].map(Date.parse);
  const lately = Math.min(last, Date.parse(state.at) || last) - Math.max((last - first) / 4, DAY);
  const since = state.since ?? new Date(Math.floor((lately || Date.now() - DAY) / DAY) * DAY).toISOString();
  const load = async (cursor, signal) => {
    if (state.at && Date.parse(since) > Date.parse(state.at)) throw new Error("Choose an earlier start.");
    return call("diff", { since, until: state.at, order: "newest", limit: ROWS, cursor }, { signal });
  };
  const page = usePaged(load, [since, state.at]);
  return html`
    <${Title} name="Changes">What differs between two moments, the latest changes first.<//>
    <div class="row">From <${TimeField} aria-label="From" value=${since} onPick=${(time) => adjust({ since: time })} /> to ${state.at ? shown(state.at) : "now"}, which the slider sets.</div>
    <${Loaded} of=${page}>${(changes) => html`<${Lists} of=${changes} />`}<//>
    ${page.pager}`;
}

function Lists({ of: changes }) {
  const totals = KINDS.filter((kind) => changes.counts[kind]).map((kind) => `${number(changes.counts[kind])} ${kind}`);
  const card = (kind) => (memory) =>
    html`<${Card} key=${memory.memory_id} of=${memory} time=${kind === "expired" ? memory.expires_at : memory.ts} body=${kind === "revised" ? html`<${Difference} from=${memory.before} to=${memory} />` : null} />`;
  const list = (kind) => html`<section key=${kind}><h3>${kind}</h3>${changes[kind].map(card(kind))}</section>`;
  return html`<p><strong>${totals.join(", ") || "Nothing changed"}.</strong></p>${KINDS.filter((kind) => changes[kind].length).map(list)}`;
}
