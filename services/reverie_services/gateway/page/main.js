// Wires the state to the parts of the page.

import { call, coalesced, constellation, read, request } from "./api.js";
import { byId, counted, h, muted, notify } from "./dom.js";
import * as panels from "./panels.js";
import { hitList, memoryStory } from "./side.js";
import * as sky from "./sky.js";
import { onChange, state, update } from "./state.js";
import * as timeline from "./timeline.js";

const LIVE_MILLISECONDS = 1500;
const tabs = [...byId("views").children];
const hasSource = () => Boolean(state.file || state.agent);
let hits = [];
let version;

const refreshSky = coalesced(async () => {
  const at = state.at;
  hits = hasSource() && state.q?.trim() ? (await read("recall", { query: state.q })).results : [];
  const ids = hits.map((hit) => hit.memory_id);
  const next = hasSource() ? await constellation(ids) : { nodes: [], links: [], clusters: [], total: 0 };
  sky.show(next, at);
  sky.light(ids);
  timeline.show(next.activity ?? null);
  const imagined = next.sampled ? 0 : next.nodes.filter((node) => node.synthetic).length;
  const total = counted(next.total - imagined, "memory", "memories") + (imagined ? `, ${imagined} imagined` : "");
  byId("source").textContent = next.source ?? "";
  byId("count").textContent = next.sampled ? `a sample of ${next.nodes.length.toLocaleString("en")} from ${total}` : total;
  if (state.file && !at) byId("agent").selectedOptions[0].textContent = next.source;
  showEmptiness(next);
  refreshSide();
  refreshPanel();
});

const refreshSide = coalesced(async () => {
  const parts = state.memory ? await memoryStory(state.memory) : state.q?.trim() ? hitList(hits) : [];
  byId("side").hidden = !parts.length;
  byId("side").replaceChildren(...parts);
});

const refreshPanel = coalesced(async () => {
  const view = Object.hasOwn(panels, state.view) ? state.view : "sky";
  for (const tab of tabs) tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  byId("panel").hidden = view === "sky";
  byId("sky").style.visibility = view === "sky" ? "" : "hidden";
  if (view === "sky") return;
  const loading = hasSource() || view === "substrate" ? panels[view](refreshPanel) : Promise.resolve([muted("No agents yet.")]);
  byId("panel").replaceChildren(...(await loading.catch((error) => [muted(error.message)])));
});

function showEmptiness({ total, activity }) {
  const agent = state.agent ?? "ada";
  const code = (text) => h("p", {}, h("code", {}, `reverie ${text} --agent ${agent}`));
  const advice = [h("h2", {}, "No memories yet"), code('remember "Ada lives in Lisbon"'), "or load a sample:", code("import --sample")];
  byId("empty").hidden = total > 0;
  byId("empty").replaceChildren(...(activity ? [muted("Nothing is remembered at this moment.")] : advice));
}

async function refreshAgents() {
  const { agents, names: users } = await request("api/agents");
  const names = [...new Set([...agents, state.agent ?? []].flat())];
  const options = names.map((name) => h("option", { value: name }, users[name] ?? name));
  byId("agent").replaceChildren(...options, state.file ? h("option", { value: "" }, "file") : "");
  byId("agent").hidden = !names.length && !state.file;
  if (!hasSource() && agents.length) update({ agent: agents[0] });
  byId("agent").value = state.file ? "" : state.agent;
}

async function watch() {
  if (!document.hidden && !state.file) {
    try {
      if (!state.agent) await refreshAgents();
      const stats = state.agent ? await call("stats") : {};
      const seen = `${state.agent}/${stats.seq}/${stats.pending}`;
      if (seen !== version) refreshSky();
      else if (state.view === "substrate") refreshPanel();
      version = seen;
    } catch (error) {
      notify(error.message);
    }
  }
  setTimeout(watch, LIVE_MILLISECONDS);
}

function setTheme(theme) {
  if (theme) localStorage.setItem("theme", (document.documentElement.dataset.theme = theme));
  sky.retheme();
  timeline.show();
}

onChange((changed) => {
  if (changed.has("agent") || changed.has("file")) sky.reset();
  if (changed.has("at")) timeline.show();
  sky.draw();
  if (["agent", "file", "at", "q"].some((key) => changed.has(key))) refreshSky();
  if (changed.has("memory")) refreshSide();
  if (changed.has("view") || changed.has("since")) refreshPanel();
});

const afresh = { at: null, since: null, memory: null };
const darkByDefault = matchMedia("(prefers-color-scheme: dark)");
darkByDefault.onchange = () => setTheme();
byId("theme").onclick = () => {
  const dark = (localStorage.getItem("theme") ?? (darkByDefault.matches ? "dark" : "light")) === "dark";
  setTheme(dark ? "light" : "dark");
};
byId("agent").onchange = ({ target }) => target.value && update({ ...afresh, agent: target.value, file: null });
byId("agent").onfocus = () => state.file || refreshAgents().catch((error) => notify(error.message));
byId("search").value = state.q;
byId("search").oninput = ({ target }) => update({ q: target.value, memory: null });
byId("open").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  try {
    const { id } = await request("api/files", target.files[0], "application/octet-stream");
    Object.assign(state, { file: id });
    await refreshAgents();
    update(afresh);
    sky.reset();
    refreshSky();
  } catch (error) {
    notify(error.message);
  }
};
for (const tab of tabs) tab.onclick = () => update({ view: tab.dataset.view });

addEventListener("keydown", (event) => {
  if (event.key === "Escape") update({ memory: null });
  if (event.target.closest("input, select, dialog") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === " " && event.target.closest("button, summary")) return;
  const action = {
    "/": () => byId("search").focus(),
    " ": () => timeline.play(),
    ArrowLeft: () => timeline.nudge(-10),
    ArrowRight: () => timeline.nudge(10),
  }[event.key] ?? (tabs[event.key - 1] && (() => tabs[event.key - 1].click()));
  if (action) event.preventDefault();
  action?.();
});

setTheme(localStorage.getItem("theme"));
await refreshAgents().catch((error) => notify(error.message));
if (state.file) refreshSky();
watch();
