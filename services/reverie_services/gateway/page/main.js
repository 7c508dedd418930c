// Puts the page together.

import { reporting, watch } from "./api.js";
import { Dialog, SignIn } from "./dialogs.js";
import { Header, showKeys } from "./header.js";
import { html, render, useLayoutEffect, useReducer } from "./html.js";
import { MemoryPanel } from "./memory.js";
import { Results, useSearch } from "./search.js";
import { go, hasSource, onChange, owner, session, state, tell } from "./state.js";
import { Timeline, useTimeline } from "./timeline.js";
import { Changes } from "./views/changes.js";
import { Dreams } from "./views/dreams.js";
import { Constellation, NoMemories, useSky } from "./views/map.js";
import { Pack } from "./views/pack.js";
import { Rejected } from "./views/rejected.js";
import { Review } from "./views/review.js";
import { Settings } from "./views/settings.js";
import { Substrate } from "./views/substrate.js";
import { Table } from "./views/table.js";

const MARKED_HITS = 10; // on the map
const VIEWS = {
  sky: { name: "Constellation", View: Constellation },
  table: { name: "Memories", View: Table },
  diff: { name: "Changes", View: Changes },
  rules: { name: "Review", View: Review },
  dreams: { name: "Dreams", View: Dreams },
  pack: { name: "Pack", View: Pack },
  substrate: { name: "Substrate", View: Substrate, needsNoAgent: true },
  rejected: { name: "Rejected", View: Rejected, needsNoAgent: true },
  settings: { name: "Settings", View: Settings },
};

function Page() {
  const [, redraw] = useReducer((count) => count + 1, 0);
  onChange(redraw);
  return session.signIn ? html`<${SignIn} />` : html`<${Workbench} />`;
}

function Workbench() {
  const current = Object.hasOwn(VIEWS, state.view) ? state.view : "sky";
  const { View, needsNoAgent } = VIEWS[current];
  const timeline = useTimeline();
  const search = useSearch();
  const isSearching = hasSource() && Boolean(state.q?.trim());
  const hits = (isSearching && search.data?.results.slice(0, MARKED_HITS).map((hit) => hit.memory_id)) || [];
  const sky = useSky(hasSource() && (current === "sky" || Boolean(state.memory)), hits);
  useKeys(timeline);

  const waiting = session.agents ? html`<${NoMemories} />` : html`<p>${session.offline ?? "Loading…"}</p>`;
  const view = hasSource() || needsNoAgent ? html`<${View} key=${current} timeline=${timeline} sky=${sky} hits=${hits} />` : waiting;
  const side = state.memory && hasSource()
    ? html`<${MemoryPanel} key=${state.memory} id=${state.memory} links=${sky.data?.links ?? []} />`
    : isSearching && current !== "pack" && html`<${Results} of=${search} />`;
  return html`
    <${Header} views=${VIEWS} current=${current} />
    <main>
      <section id="panel" key=${current} class="scrolls">${view}</section>
      ${side ? html`<aside id="side" class="scrolls">${side}</aside>` : null}
    </main>
    <${Timeline} of=${timeline} />
    ${session.notice && (session.notice.owner ?? owner()) === owner() ? html`<${Notice} ...${session.notice} />` : null}
    ${session.dialog ? html`<${Dialog} key=${session.dialog.title} ...${session.dialog} />` : null}`;
}

function Notice({ text, action }) {
  const close = () => tell({ notice: null });
  return html`
    <p id="notice" class="row" role="status">
      <span>${text}</span>
      ${action ? html`<button onClick=${reporting(() => (close(), action.run()))}>${action.name}</button>` : null}
      <button aria-label="Close the message" onClick=${close}>✕</button>
    </p>`;
}

function useKeys(timeline) {
  useLayoutEffect(() => {
    window.onkeydown = (event) => {
      if (session.dialog || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === "Escape") go({ memory: null });
      if (event.target.closest(event.key === " " ? "input, textarea, select, button, summary" : "input, textarea, select")) return;
      const view = Object.keys(VIEWS)[event.key - 1];
      const action = {
        "/": () => document.getElementById("search").focus(),
        "?": showKeys,
        " ": timeline.play,
        ArrowLeft: () => timeline.moveTo(timeline.step - 10),
        ArrowRight: () => timeline.moveTo(timeline.step + 10),
      }[event.key] ?? (view && (() => go({ view })));
      if (action) event.preventDefault();
      action?.();
    };
  });
}

render(html`<${Page} />`, document.body);
watch();
