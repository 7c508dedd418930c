// One queue for what waits for a person: sleep's suggestions, and rules.

import { call, read, write } from "../api.js";
import { counted, shown } from "../format.js";
import { html, useState } from "../html.js";
import { Loaded, usePaged } from "../loading.js";
import { Cards, Command, Details, Text, Title, Warnings } from "../parts.js";
import { go, isWritable, notify, state } from "../state.js";

const ROWS = 20;
const SUGGESTIONS = 5; // so that the rules are not far below
const RULES_MILLISECONDS = 3000; // decisions are not in the agent's own log
const CALM_MILLISECONDS = 600;
const STATUSES = { contested: "Contested rules", candidate: "Candidate rules", approved: "Approved rules", dismissed: "Dismissed rules" };

export function Review() {
  // After a decision the list moves, so for a moment a second click must find nothing to press.
  const [busy, setBusy] = useState(false);
  const decide = (verb, fields) => async (event) => {
    if (busy || event.detail > 1) return;
    setBusy(true);
    await write(verb, fields).catch((error) => notify(error.message));
    setTimeout(() => setBusy(false), CALM_MILLISECONDS);
  };
  const choice = (name, verb, fields) => (isWritable() ? html`<button key=${name} disabled=${busy} onClick=${decide(verb, fields)}>${name}</button>` : null);
  return html`
    <${Title} name="Review">
      What may be out of date, and what may be a rule. Approved rules lead the agent's prompt.${state.at ? " The past is read-only." : ""}
    <//>
    <${Suggestions} choice=${choice} />
    ${state.file ? html`<p class="muted">A file holds no rules.</p>` : Object.keys(STATUSES).map((status) => html`<${Rules} key=${status} status=${status} choice=${choice} />`)}`;
}

function Suggestions({ choice }) {
  const page = usePaged((cursor, signal) => read("suggestions", { limit: SUGGESTIONS, cursor }, signal), [state.at]);
  const side = (id, text) => html`<button class="plain" onClick=${() => go({ memory: id })}><${Text}>${text}<//></button>`;
  const card = ({ memory_id, by, content, by_content, confidence }) => html`
    <div key=${`${memory_id} ${by}`} class="card">
      ${side(memory_id, content)}<span class="muted">seems outdated (${Math.round(100 * confidence)}%) by</span>${side(by, by_content)}
      <div class="row">${choice("Accept", "supersede", { memory_id, by })}${choice("Both hold", "supersede", { memory_id, by, undo: true })}</div>
    </div>`;
  const none = html`<p class="muted">None. Sleep makes them: <${Command}>dream --mode nrem<//></p>`;
  return html`<h3>Suggestions</h3><${Loaded} of=${page}>${({ suggestions }) => (suggestions.length ? suggestions.map(card) : none)}<//>${page.pager}`;
}

function Rules({ status, choice }) {
  const load = (cursor, signal) => call("rules", { status, as_of: state.at, limit: ROWS, cursor }, { signal });
  const page = usePaged(load, [state.at], RULES_MILLISECONDS);
  const isMain = status === "candidate"; // it speaks for all four while there is nothing to show
  if (!isMain && !page.data?.rules.length && !page.pager) return null;
  const card = (rule) => {
    const decision = (name, to) => (rule.status === to ? null : choice(name, "decide", { rule_id: rule.rule_id, status: to }));
    const facts = [
      rule.basis === "instruction" ? "An instruction" : counted(rule.support, "independent observation"),
      rule.against.length && `${rule.against.length} against`,
      rule.worded_by && "worded by a model",
      rule.decided_at && `decided on ${shown(rule.decided_at)}`,
    ];
    return html`
      <div key=${rule.rule_id} class="card">
        <div class="row"><strong class="grow"><${Text}>${rule.statement}<//></strong>${decision("Approve", "approved")}${decision("Dismiss", "dismissed")}</div>
        <${Details} summary=${facts.filter(Boolean).join(", ")}>
          <${Cards} ids=${rule.evidence} />${rule.against.length ? html`<h3>Against</h3><${Cards} ids=${rule.against} />` : null}
        <//>
      </div>`;
  };
  const list = ({ rules, waiting, degraded }) => html`
    ${isMain ? html`<${Warnings} of=${degraded} />` : null}
    ${rules.length ? rules.map(card) : html`<p class="muted">None.</p>`}
    ${isMain && waiting && !state.at ? html`<p class="muted">${counted(waiting, "weaker one")} will come up as you decide.</p>` : null}`;
  return html`<section><h3>${STATUSES[status]}</h3><${Loaded} of=${page}>${list}<//>${page.pager}</section>`;
}
