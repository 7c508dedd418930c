// How long an agent's memories are kept, and who may search them.

import { call, reporting, write } from "../api.js";
import { ask, Field, Form } from "../dialogs.js";
import { counted, memories, names, shown } from "../format.js";
import { html } from "../html.js";
import { Loaded, useLoaded } from "../loading.js";
import { Title } from "../parts.js";
import { isWritable, nameOf, notify, state } from "../state.js";

export function Settings() {
  const title = html`<${Title} name="Settings">The agent's settings as they are now.${state.at ? " Return to the present to change them." : ""}<//>`;
  return state.file ? html`${title}<p>A file holds none.</p>` : html`${title}<${Retention} /><${Sharing} />`;
}

const UNITS = { s: ["second", 1], m: ["minute", 60], h: ["hour", 3600], d: ["day", 86_400], w: ["week", 604_800] };

/** In words, since 6m is six minutes and not six months. It is null for ever. */
function durationIn(text) {
  if (text.trim().toLowerCase() === "forever") return null;
  const [, count, unit] = /^\s*(\d+(?:\.\d+)?) ?([smhdw])\s*$/.exec(text) ?? [];
  if (!unit) throw new Error(`“${text}” is neither a duration such as 90d, nor forever.`);
  return { words: counted(Number(count), UNITS[unit][0]), milliseconds: 1000 * count * UNITS[unit][1] };
}

function Retention() {
  const policy = useLoaded((signal) => call("retention", {}, { signal }), []);
  const submit = async ({ keep_history, keep_memories }) => {
    const [history, any] = [keep_history, keep_memories].map(durationIn);
    const due = any && (await call("forget", { until: new Date(Math.max(Date.now() - any.milliseconds, 1e11)).toISOString(), dry_run: true })).count;
    const effects = [
      history && `Versions and memories that ended more than ${history.words} ago are removed.`,
      any && `Memories whose newest version is more than ${any.words} old are erased, though they may still be true. About ${memories(due)} would go now.`,
    ].filter(Boolean);
    const save = () => write("retention", { keep_history, keep_memories });
    if (!effects.length) return save();
    const body = html`${effects.map((effect) => html`<p>${effect}</p>`)}<p>That begins within a minute, and cannot be undone.</p>`;
    ask({ title: "Keep less?", body, confirm: "Keep less", danger: true, submit: save });
  };
  const prune = async () => {
    const due = await call("prune", { dry_run: true });
    const body = html`<p>It removes ${counted(due.count, "version")} for good, and with them ${memories(due.memories)} whole.</p>`;
    ask({ title: "Prune now?", body, confirm: "Prune", danger: true, submit: () => write("prune", {}) });
  };
  const form = ({ keep_history, keep_memories, prunable, horizon }) => html`
    <${Form} key=${`${state.agent} ${keep_history} ${keep_memories}`} submit=${submit} confirm="Save retention" disabled=${!isWritable()}>
      <div class="fields">
        <${Field} name="keep_history" label="Keep what has ended for" value=${keep_history} required />
        <${Field} name="keep_memories" label="Keep any memory for" value=${keep_memories} required />
      </div>
      <p class="muted">Such as 90d, or forever.${horizon ? ` The past before ${shown(horizon)} has been pruned.` : ""}</p>
    <//>
    ${prunable ? html`<p class="row">${counted(prunable, "version")} due.<button disabled=${!isWritable()} onClick=${reporting(prune)}>Prune now</button></p>` : null}`;
  return html`<h3>Retention</h3><${Loaded} of=${policy}>${form}<//>`;
}

function Sharing() {
  const shared = useLoaded((signal) => call("share", {}, { signal }), []);
  const submit = async ({ readers }) => {
    await write("share", { readers: names(readers) });
    notify("Sharing is saved.");
  };
  const form = ({ readers }) => html`
    <p>${readers.includes("*") ? "Every agent" : readers.map(nameOf).join(", ") || "No other agent"} may search these memories.</p>
    <${Form} key=${`${state.agent} ${readers}`} submit=${submit} confirm="Save sharing" disabled=${!isWritable()}>
      <${Field} name="readers" label="Agent ids, separated by commas, or * for all" value=${readers.join(", ")} />
    <//>`;
  return html`<h3>Sharing</h3><${Loaded} of=${shared}>${form}<//>`;
}
