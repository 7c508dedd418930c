// What `express` would put into the agent's prompt.

import { call } from "../api.js";
import { number } from "../format.js";
import { html, useState } from "../html.js";
import { Loaded, useLoaded } from "../loading.js";
import { Title, Warnings } from "../parts.js";
import { adjust, state } from "../state.js";

export function Pack() {
  const [budget, setBudget] = useState("800");
  const query = state.q?.trim() || null;
  const load = async (signal) => {
    if (state.file) throw new Error("A pack needs a live agent.");
    return call("express", { query, max_tokens: Math.min(Math.max(Math.round(budget), 1), 100_000), ...(state.at && { as_of: state.at, tense: "replay" }) }, { signal });
  };
  const pack = useLoaded(load, [query, budget, state.at]);
  const show = ({ text, tokens, degraded }) => html`
    <${Warnings} of=${degraded} />
    ${text ? html`<pre dir="auto">${text}</pre><p class="muted">At most ${number(tokens)} tokens.</p>` : html`<p>The pack is empty: nothing bears on this.</p>`}`;
  return html`
    <${Title} name="Pack">The text that <code>express</code> gives the agent for a task or a question. With none, it is a profile.<//>
    <div class="row">
      <input class="grow" dir="auto" aria-label="Task or question" placeholder="A task or a question" value=${state.q ?? ""} onInput=${({ target }) => adjust({ q: target.value })} />
      <label class="row">Tokens<input type="number" min="1" max="100000" value=${budget} onInput=${({ target }) => setBudget(target.value)} /></label>
    </div>
    <${Loaded} of=${pack}>${show}<//>`;
}
