// A search's results, each with why it matched.

import { read } from "./api.js";
import { html, useState } from "./html.js";
import { Loaded, useLoaded } from "./loading.js";
import { Card, Warnings } from "./parts.js";
import { state } from "./state.js";

const AT_A_TIME = 20;
const MOST = 200;
const CLOSE = 0.25; // a cosine
const LONGEST_ID = 256;
// The ranking's signals, under words for a person. The first pattern that fits counts.
const REASONS = [
  [/^(answer|earlier|reply|assistant_reply|nearby|conversation|run_)/, "the turns around it"],
  [/meaning|overlap/, "meaning"],
  [/keywords|phrase|identifier/, "shared words"],
  [/period|tells_time/, "its date"],
  [/named_source/, "who said it"],
  [/succession/, "it replaces a match"],
];

export function useSearch() {
  const query = state.q?.trim();
  const [more, setMore] = useState({});
  const k = more.query === query ? more.k : AT_A_TIME;
  const load = async (signal) => {
    if (!query) return { results: [] };
    const byId = query.length <= LONGEST_ID ? read("history", { memory_id: query }, signal) : { versions: [] };
    const [found, { versions }] = await Promise.all([read("recall", { query, k, explain: true }, signal), byId]);
    return { ...found, named: versions.at(-1) };
  };
  const loaded = useLoaded(load, [query, k, state.at]);
  const hasMore = k < MOST && loaded.data?.results.length === k;
  return { ...loaded, more: hasMore && (() => setMore({ query, k: k + AT_A_TIME })) };
}

function reasons(hit) {
  const shares = new Map();
  for (const [signal, share] of Object.entries(hit.explain)) {
    const reason = REASONS.find(([pattern]) => pattern.test(signal))?.[1];
    if (reason) shares.set(reason, (shares.get(reason) ?? 0) + share);
  }
  const largest = Math.max(...shares.values());
  return [...shares].filter(([, share]) => share > 0 && share > largest / 5).sort((a, b) => b[1] - a[1]).map(([reason]) => reason);
}

const isClose = (hit) => hit.similarity >= CLOSE || hit.explain.keywords > 0;

export function Results({ of: search }) {
  const card = (hit, index) => {
    const similarity = hit.similarity === null ? "" : `; similarity ${hit.similarity.toFixed(2)}`;
    const shares = Object.entries(hit.explain).map(([signal, share]) => `${signal} ${share.toFixed(3)}`).join("\n");
    return html`<${Card} key=${hit.memory_id} of=${hit}><span class="muted" title=${shares}>${index + 1}. By ${reasons(hit).join(", ") || "little"}${similarity}</span><//>`;
  };
  const list = ({ results, named, degraded }) => html`
    <${Warnings} of=${degraded} />
    ${named ? html`<h2>With this id</h2><${Card} of=${named} />` : null}
    <h2>${results.some(isClose) ? "Best matches" : named ? "By its words, nothing is close" : "Nothing is close"}</h2>
    ${results.length && !results.some(isClose) ? html`<p class="muted">These are only the nearest.</p>` : null}
    ${results.map(card)}
    ${search.more ? html`<button onClick=${search.more}>More results</button>` : null}`;
  return html`<${Loaded} of=${search}>${list}<//>`;
}
