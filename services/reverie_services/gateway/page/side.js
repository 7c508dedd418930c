// The panel beside the stage: one memory with its story, or else the search's hits.

import { call, read } from "./api.js";
import { h, memoryCard, muted, notify, shown } from "./dom.js";
import { links } from "./sky.js";
import { state, update } from "./state.js";

export const choose = (id) => () => update({ memory: id });

/** Cards for the memories that can be seen at this moment. */
export async function cardsFor(ids) {
  const asked = ids.slice(0, 8).map((id) => read("get", { memory_id: id, allow_future: true }));
  const found = (await Promise.allSettled(asked)).flatMap(({ value }) => value?.memory ?? []);
  return found.map((memory) => memoryCard(memory, choose(memory.memory_id)));
}

export function hitList(hits) {
  const rank = (index) => h("strong", {}, `${index + 1}`);
  return [
    h("h2", {}, hits.length ? "Best matches" : "Nothing matches"),
    ...hits.map((hit, index) => memoryCard(hit, choose(hit.memory_id), rank(index))),
  ];
}

export async function memoryStory(id) {
  const close = h("button", { onclick: choose(null), ariaLabel: "Close" }, "✕");
  const heading = h("div", { className: "row" }, h("h2", { className: "grow" }, "Memory"), close);
  const { versions } = await read("history", { memory_id: id });
  const latest = versions.at(-1);
  if (!latest) return [heading, muted("It does not exist at this moment.")];
  const related = (kind, near, far) => links().filter((l) => l.kind === kind && l[near] === id).map((l) => l[far]);
  const sections = {
    "Came from": await cardsFor(latest.derived_from),
    "Led to": await cardsFor(related("derived", "source", "target")),
    "Linked with": await cardsFor([...related("link", "source", "target"), ...related("link", "target", "source")]),
    Versions: versions.length > 1 || latest.ended_at ? versions.toReversed().map(versionCard) : [],
  };
  const details = { id, importance: latest.importance, conversation: latest.conversation, tags: latest.tags.join(", ") };
  return [
    heading,
    memoryCard(latest),
    ...Object.entries({ ...details, ...latest.metadata })
      .filter(([, value]) => value !== null && value !== "")
      .map(([name, value]) => muted(`${name}: ${typeof value === "object" ? JSON.stringify(value) : value}`)),
    state.file ? "" : actions(id),
    ...Object.entries(sections).flatMap(([title, cards]) => (cards.length ? [h("h3", {}, title), ...cards] : [])),
  ];
}

function versionCard(version) {
  const until = version.ended_at ? `until ${shown(version.ended_at)} (${version.ended_by})` : "onwards";
  return memoryCard(version, null, muted(`${shown(version.ts)} ${until}`));
}

function actions(id) {
  const button = (verb, label, question) => {
    const onclick = () =>
      confirm(question) && call(verb, { memory_id: id }).then(choose(null), (error) => notify(error.message));
    return h("button", { className: verb === "erase" ? "danger" : "", onclick }, label);
  };
  return h(
    "div",
    { className: "row" },
    button("forget", "Forget", "Forget this memory from now on? Its past stays."),
    button("erase", "Erase", "Erase this memory, and what was dreamed from it, from all time? This cannot be undone."),
  );
}
