// The dream journal.

import { read } from "../api.js";
import { counted, shown } from "../format.js";
import { html } from "../html.js";
import { Loaded, usePaged } from "../loading.js";
import { Command, Details, Text, Title } from "../parts.js";
import { go, state } from "../state.js";

const DREAMS = 15;

export function Dreams() {
  const page = usePaged((cursor, signal) => read("dreams", { limit: DREAMS, cursor }, signal), [state.at]);
  const none = html`<p>No dreams yet. Try <${Command}>dream<//></p>`;
  return html`
    <${Title} name="Dream journal">Questions made from real memories. None of them is a fact.<//>
    <${Loaded} of=${page}>${({ dreams }) => (dreams.length ? dreams.map((dream) => html`<${Dream} key=${dream.seq} of=${dream} />`) : none)}<//>
    ${page.pager}`;
}

function Dream({ of: { mode, ts, seeds, scenes, suggestions } }) {
  const [kept, others] = [true, false].map((wanted) => scenes.filter((scene) => (scene.outcome === "kept") === wanted));
  const pair = ({ content, by_content }) => html`<div class="card"><${Text}>${content}<//><span class="muted">seemed outdated by</span><${Text}>${by_content}<//></div>`;
  return html`
    <section>
      <h3>${mode ?? "dream"} · ${shown(ts)} · ${counted(seeds.length, "seed")}</h3>
      ${kept.map(scene)}
      ${kept.length ? null : html`<p class="muted">${mode === "nrem" ? "It replayed and strengthened its seeds." : "It has no scene that is kept."}</p>`}
      ${others.length ? html`<${Details} summary="${counted(others.length, "scene")} not kept">${others.map(scene)}<//>` : null}
      ${suggestions.length ? html`<${Details} summary=${counted(suggestions.length, "suggestion")}>${suggestions.map(pair)}<//>` : null}
    </section>`;
}

function scene({ content, outcome, memory_id: id }) {
  const body = html`<${Text}>${content}<//><span class="badge">${outcome}</span>`;
  return id ? html`<button class="card imagined" onClick=${() => go({ memory: id })}>${body}</button>` : html`<div class="card">${body}</div>`;
}
