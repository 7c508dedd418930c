// The dialogs that change memories. Each that ends something first quotes it, as it is now.

import { call, parsed, write } from "./api.js";
import { ask, Field } from "./dialogs.js";
import { counted, memories, minute, names, number, shown } from "./format.js";
import { html } from "./html.js";
import { Edited, Text } from "./parts.js";
import { go, notify, state } from "./state.js";

const PREVIEWED = 10;

const versionNow = async (id) => (await call("get", { memory_id: id, include_synthetic: true })).memory;
const quoted = (memory) => html`<blockquote><${Text}>${memory.content}<//></blockquote>`;

/** Someone else may write while a dialog is open. */
async function checkUnchanged(memory) {
  if ((await versionNow(memory.memory_id)).seq !== memory.seq) throw new Error("It has been changed meanwhile. Close this, and look again.");
}

export async function forget(id) {
  const memory = await versionNow(id);
  const submit = async () => {
    await checkUnchanged(memory);
    await write("forget", { memory_id: id });
  };
  ask({ title: "Forget this memory?", body: html`${quoted(memory)}<p>It ends now. Its past stays, and you can unforget it.</p>`, confirm: "Forget", danger: true, submit });
}

export async function erase(latest) {
  const { count } = await call("erase", { memory_id: latest.memory_id, dry_run: true });
  const others = count > 1 ? `, with ${memories(count - 1)} derived from it,` : ", with whatever was dreamed from it,";
  const submit = async () => {
    await write("erase", { memory_id: latest.memory_id });
    go({ memory: null });
  };
  const body = html`${quoted(latest)}<p>Every version of it${others} is removed from all time. This cannot be undone.</p>`;
  ask({ title: "Erase this memory?", body, confirm: "Erase", danger: true, submit });
}

// How each field of the form is shown, and read back.
const time = { show: (value) => (value ? minute(value) : ""), read: (text) => text && `${text}Z`, type: "datetime-local" };
const FIELDS = {
  content: { label: "Text", as: "textarea", rows: 4, required: true },
  source: { label: "Source" },
  conversation: { label: "Conversation" },
  tags: { label: "Tags, separated by commas", show: tagsText, read: (text) => (text.startsWith("[") ? JSON.parse(text) : names(text)) },
  importance: { label: "Importance", type: "number", min: 0, max: 1, step: "any", read: (text) => (text ? Number(text) : null) },
  occurred_at: { label: "Occurred, in UTC", ...time },
  expires_at: { label: "Expires, in UTC", ...time },
  metadata: { label: "Metadata, as JSON", show: (value) => (Object.keys(value ?? {}).length ? JSON.stringify(value) : ""), read: objectIn },
};
const ATTRIBUTES = [...Object.keys(FIELDS), "memory_id", "arousal", "modality", "simulated", "dreamed", "derived_from"];

function tagsText(tags = []) {
  return tags.some((tag) => /[,[]/.test(tag)) ? JSON.stringify(tags) : tags.join(", ");
}

function objectIn(text) {
  try {
    return parsed(text || "{}");
  } catch {
    throw new Error('The metadata is not JSON, such as {"team": "rail"}.');
  }
}

/** With no memory, it adds one. */
export function edit(memory) {
  let seen = memory;
  const before = (name) => (FIELDS[name].show ?? ((value) => String(value ?? "")))(memory?.[name]);
  const fields = Object.entries(FIELDS).map(([name, { show, read, ...rest }]) => html`<${Field} name=${name} value=${before(name)} ...${rest} />`);
  const submit = async (typed) => {
    const changed = Object.keys(FIELDS).filter((name) => typed[name] !== before(name).replaceAll("\r\n", "\n"));
    const given = Object.fromEntries(changed.map((name) => [name, (FIELDS[name].read ?? String)(typed[name])]));
    if (!memory) return go({ memory: (await write("remember", given)).memory_id });
    if (!changed.length) return;
    const now = await versionNow(memory.memory_id);
    if (now.seq !== seen.seq) {
      seen = now;
      throw new Error(`Meanwhile it has become “${now.content.slice(0, 300)}”. Save again to make your changes to that.`);
    }
    // A revise cannot empty a field, so for that the whole memory is stored again.
    const empties = Object.values(given).some((value) => value === "" || value === null);
    const kept = empties ? Object.fromEntries(ATTRIBUTES.map((name) => [name, now[name]])) : { memory_id: memory.memory_id };
    await write(empties ? "remember" : "revise", { ...kept, ...given });
  };
  ask({ title: memory ? "Edit the memory" : "Add a memory", body: html`<div class="fields">${fields}</div>`, confirm: "Save", submit });
}

/** The one change that starts from the past. It is made to the present, so it goes there first. */
export async function rollBack(target = { to: state.at }) {
  const plan = await call("rollback", { ...target, dry_run: true });
  const since = await call("diff", { since_seq: plan.to_seq, limit: PREVIEWED, order: "newest", at: new Date().toISOString() });
  const total = plan.restored + plan.reverted + plan.removed;
  const { count } = await call("stats");
  const lines = [
    ...since.forgotten.map((memory) => ["restore", html`<${Text}>${memory.content}<//>`]),
    ...since.revised.map((memory) => ["revert", html`<${Edited} from=${memory.content} to=${memory.before.content} />`]),
    ...since.added.map((memory) => ["remove", html`<${Text}>${memory.content}<//>`]),
  ];
  const body = html`
    <p>It restores ${number(plan.restored)}, reverts ${number(plan.reverted)} and removes ${counted(plan.removed, "memory", "memories")}, which leaves ${number(Math.max(count + plan.restored - plan.removed, 0))}. It can be undone.</p>
    ${target.to ? html`<p class="muted">It goes by when Reverie learned of each. What was imported later is removed, whatever its date.</p>` : null}
    <div class="preview">${lines.map(([what, text]) => html`<div><span class="badge">${what}</span>${text}</div>`)}</div>
    ${total > lines.length ? html`<p class="muted">And ${number(total - lines.length)} more.</p>` : null}`;
  const submit = async () => {
    const { counts } = await call("diff", { since_seq: plan.seq, limit: 1 });
    if (counts.added + counts.revised + counts.forgotten) throw new Error("The memories have changed since this was shown. Close it, and look again.");
    go({ at: null });
    const done = await write("rollback", { to_seq: plan.to_seq });
    notify("Rolled back.", { name: "Undo", run: () => rollBack({ to_seq: done.undo_seq }) });
  };
  const title = target.to ? `Roll back to ${shown(target.to)}?` : "Undo the rollback?";
  ask({ title, body, confirm: "Roll back", danger: true, submit: total ? submit : null });
}
