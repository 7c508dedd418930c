// Small parts that several views use.

import { read } from "./api.js";
import { minute, moment, shown } from "./format.js";
import { html, useLayoutEffect, useRef, useState } from "./html.js";
import { Loaded, useLoaded } from "./loading.js";
import { go, nameOf, state } from "./state.js";

const CARDS_AT_A_TIME = 8;
const CLOCK_SKEW = 60_000;

export const Text = ({ children }) => html`<span class="text" dir="auto">${children}</span>`;
export const Title = ({ name, children }) => html`<h2>${name}</h2><p class="muted">${children}</p>`;
export const Warnings = ({ of }) => (of ?? []).map((reason) => html`<p class="problem">This may be incomplete: ${reason}</p>`);

export function Command({ children }) {
  const agent = state.agent ?? "ada";
  const whose = nameOf(agent) === agent ? `--agent ${agent}` : `--user '${nameOf(agent).replaceAll("'", "'\\''")}'`;
  return html`<code>reverie ${children} ${whose}</code>`;
}

/** What sets a memory apart from a current fact, at the chosen moment. */
export function Badges({ of: memory }) {
  const clock = state.at ? Date.parse(state.at) : Date.now();
  const imagined = memory.dreamed ? "dreamed" : memory.simulated && "imagined";
  const badges = [
    imagined,
    memory.expires_at && Date.parse(memory.expires_at) <= clock && "expired",
    memory.superseded_by ? "superseded" : memory.outdated_by && "may be outdated",
    !imagined && Date.parse(memory.occurred_at) > Math.max(clock, Date.parse(memory.ts)) + CLOCK_SKEW && "upcoming",
    memory.repeats > 1 && `said ${memory.repeats} times`,
  ];
  return badges.filter(Boolean).map((name) => html`<span class="badge">${name}</span>`);
}

export function Card({ of: memory, children, body, time = memory.occurred_at }) {
  return html`
    <button class="card ${memory.simulated || memory.dreamed ? "imagined" : ""}" onClick=${() => go({ memory: memory.memory_id })}>
      ${body ?? html`<${Text}>${memory.content}<//>`}
      <span class="muted"><${Badges} of=${memory} />${shown(time)}${memory.source ? html` · <bdi>${memory.source}</bdi>` : null}</span>
      ${children}
    </button>`;
}

/** The memory at the chosen moment, or null if there is none. */
export async function memoryOrNull(id, fields, signal) {
  try {
    return (await read("get", { memory_id: id, ...fields }, signal)).memory;
  } catch (error) {
    if (error.code === "not_found") return null;
    throw error;
  }
}

/** Cards for ids. With `quotedAt`, a log position, each has the text that it had there. */
export function Cards({ ids, quotedAt }) {
  const [size, setSize] = useState(CARDS_AT_A_TIME);
  const wanted = ids.slice(0, size);
  const both = async (id, signal) => {
    const now = await memoryOrNull(id, {}, signal);
    return { id, now, then: quotedAt ? await memoryOrNull(id, { as_of_seq: quotedAt }, signal) : now };
  };
  const found = useLoaded((signal) => Promise.all(wanted.map((id) => both(id, signal))), [wanted, quotedAt, state.at]);
  const card = ({ id, now, then }) => {
    const since = !now ? "It has ended since." : now.content !== then?.content && "It has been changed since.";
    if (!then) return html`<p key=${id} class="muted">A memory that is not there at this moment.</p>`;
    return html`<${Card} key=${id} of=${then}>${since ? html`<span class="muted">${since}</span>` : null}<//>`;
  };
  return html`
    <${Loaded} of=${found}>${(all) => all.map(card)}<//>
    ${ids.length > size ? html`<button onClick=${() => setSize(size + CARDS_AT_A_TIME)}>${ids.length - size} more</button>` : null}`;
}

/** Its children are drawn, and so loaded, only once it is opened. */
export function Details({ summary, children }) {
  const [open, setOpen] = useState(false);
  return html`<details onToggle=${(event) => setOpen(event.target.open)}><summary class="muted">${summary}</summary>${open ? children : null}</details>`;
}

/** A field for a time. While it has the focus it is left alone, and half a date is not passed on. */
export function TimeField({ value, onPick, ...rest }) {
  const field = useRef();
  const show = () => (field.current.value = minute(value));
  useLayoutEffect(() => void (document.activeElement === field.current || show()));
  const pick = ({ target }) => moment(target.value) && onPick(moment(target.value));
  return html`<input ref=${field} type="datetime-local" max="2999-12-31T23:59" onInput=${pick} onBlur=${show} ...${rest} />`;
}

/** The later text, with the stretch that differs marked beside what stood there. */
export function Edited({ from, to }) {
  const [before, after] = [from, to].map((text) => text.split(/(\s+)/));
  let start = 0;
  while (start < before.length && before[start] === after[start]) start++;
  let end = 0;
  while (end < Math.min(before.length, after.length) - start && before.at(-1 - end) === after.at(-1 - end)) end++;
  const middle = (words) => words.slice(start, words.length - end).join("");
  const marks = [middle(before) && html`<del>${middle(before)}</del>`, middle(after) && html`<ins>${middle(after)}</ins>`];
  return html`<${Text}>${after.slice(0, start).join("")}${marks}${after.slice(after.length - end).join("")}<//>`;
}

const COMPARED = ["importance", "arousal", "modality", "source", "conversation", "tags", "metadata", "expires_at", "simulated", "dreamed"];

/** What changed between two versions of a memory. */
export function Difference({ from, to }) {
  const moved = from.occurred_at !== to.occurred_at && to.occurred_at !== to.ts;
  const changed = [...COMPARED.filter((name) => JSON.stringify(from[name]) !== JSON.stringify(to[name])), ...(moved ? ["occurred_at"] : [])];
  return html`
    <${Edited} from=${from.content} to=${to.content} />
    ${changed.map((name) => html`<span class="muted">${name}: <del>${JSON.stringify(from[name])}</del> <ins>${JSON.stringify(to[name])}</ins></span>`)}`;
}
