// The views other than the constellation. Each gives the elements of its panel.

import { call, read, request } from "./api.js";
import { colour, counted, h, memoryCard, minute, muted, notify, shown, surface } from "./dom.js";
import { cardsFor, choose } from "./side.js";
import { state, update } from "./state.js";
import { lately } from "./timeline.js";

const title = (name, explanation) => [h("h2", {}, name), muted(explanation)];
const nothing = (...words) => [h("p", {}, ...words)];
const command = (text) => h("code", {}, `reverie ${text} --agent ${state.agent}`);
const more = (reply) => (reply.cursor ? [muted("There is more than is shown here.")] : []);

export async function diff() {
  const since = state.since ?? lately() ?? new Date().toISOString();
  const onchange = ({ target }) => update({ since: target.value ? `${target.value}Z` : null });
  const picker = h("input", { type: "datetime-local", value: minute(since), onchange, ariaLabel: "From" });
  const head = [
    ...title("Changes", "What differs between two moments."),
    h("div", { className: "row" }, "From", picker, `to ${state.at ? shown(state.at) : "now"}, which the slider sets.`),
  ];
  if (state.at && Date.parse(since) > Date.parse(state.at)) return [...head, ...nothing("Choose an earlier start.")];
  const changes = await call("diff", { since, until: state.at, limit: 2000 });
  const card = (memory) => {
    const before = memory.before?.content;
    const was = before && before !== memory.content && h("span", { className: "text before" }, before);
    return memoryCard(memory, choose(memory.memory_id), was);
  };
  const sections = ["revised", "forgotten", "added"].filter((kind) => changes[kind].length);
  const lists = sections.flatMap((kind) => [
    h("h3", {}, `${kind} · ${changes[kind].length}${changes[kind].length > 100 ? ", the last 100 shown" : ""}`),
    ...changes[kind].slice(-100).reverse().map(card),
  ]);
  return [...head, ...(lists.length ? lists : nothing("Nothing changed.")), ...more(changes)];
}

export async function dreams() {
  const journal = await read("dreams", { limit: 40 });
  const scene = ({ content, outcome, memory_id: id, similarity }) =>
    h(
      id ? "button" : "div",
      { className: id ? "card imagined" : "card", onclick: id && choose(id) },
      h("span", { className: "text" }, content),
      muted(h("span", { className: id ? "badge" : "" }, `${outcome} `), `similarity ${similarity.toFixed(2)}`),
    );
  const entries = journal.dreams.flatMap((dream) => [
    h("h3", {}, `${dream.mode ?? "dream"} · ${shown(dream.ts)} · ${counted(dream.seeds.length, "seed")}`),
    ...(dream.mode === "nrem" ? [muted("Replayed and strengthened. It wrote no memory.")] : dream.scenes.map(scene)),
  ]);
  return [
    ...title("Dream journal", "Scenes blended from real memories. None of them happened."),
    ...(entries.length ? entries : nothing("No dreams yet. Try ", command("dream"))),
    ...more(journal),
  ];
}

export async function rules(refresh) {
  if (state.file) return nothing("A file holds no rules.");
  const listed = await call("rules", { as_of: state.at, limit: 200 });
  const card = (rule) => {
    const decide = (status, label) => {
      const onclick = () => call("decide", { rule_id: rule.rule_id, status }).then(refresh, (e) => notify(e.message));
      return rule.status !== status && h("button", { onclick }, label);
    };
    const against = rule.against.length ? `, ${rule.against.length} against` : "";
    const evidence = h("details", {}, h("summary", { className: "muted" }, `${counted(rule.support, "independent observation")}${against}`));
    evidence.addEventListener("toggle", async () => {
      const opposed = await cardsFor(rule.against);
      evidence.append(...(await cardsFor(rule.evidence)), ...(opposed.length ? [h("h3", {}, "Against"), ...opposed] : []));
    }, { once: true });
    const statement = h("strong", { className: "text grow" }, rule.statement);
    const row = h("div", { className: "row" }, statement, decide("approved", "Approve"), decide("dismissed", "Dismiss"));
    return h("div", { className: "card" }, row, evidence);
  };
  const groups = Object.groupBy(listed.rules, (rule) => rule.status);
  const sections = ["candidate", "contested", "approved", "dismissed"].flatMap((status) =>
    groups[status] ? [h("h3", {}, status), ...groups[status].map(card)] : [],
  );
  return [
    ...title("Rules", "What has been observed three times, independently. Approved rules lead the agent's prompt."),
    ...(sections.length ? sections : nothing("No candidates yet.")),
    ...more(listed),
  ];
}

export async function substrate() {
  const { frames } = await request("api/substrate/timeline");
  const head = title("Substrate", "The 96 classes that all agents add waves to, and Φ, how evenly they are filled.");
  if (!frames.length) return [...head, ...nothing("Nothing is absorbed yet. Try ", command("substrate backfill"))];
  const index = state.at ? frames.findLastIndex((frame) => Date.parse(frame.at) <= Date.parse(state.at)) : frames.length - 1;
  const frame = frames[index] ?? { wavefronts: 96, phi: 1, energies: Array(96).fill(1) };
  const most = Math.max(...frames.at(-1).energies) - 1 || 1;
  const cells = frame.energies.map((energy, number) => {
    const cell = h("div", { title: `Class ${number}: energy ${energy}` }, `${number}`);
    cell.style.background = `color-mix(in oklab, var(--accent) ${(75 * (energy - 1)) / most}%, var(--panel))`;
    return cell;
  });
  const chart = h("canvas", { className: "chart", ariaLabel: "Φ over time" });
  requestAnimationFrame(() => paintPhi(chart, frames, index));
  return [
    ...head,
    h("h3", {}, counted(frame.wavefronts, "wavefront")),
    h("div", { className: "classes" }, cells),
    h("h3", {}, `Φ ${frame.phi.toFixed(3)}`),
    chart,
  ];
}

function paintPhi(canvas, frames, index) {
  const [context, width, height] = surface(canvas);
  const low = Math.min(0.9, Math.floor(10 * Math.min(...frames.map((frame) => frame.phi))) / 10);
  const x = (number) => 34 + ((width - 42) * number) / Math.max(1, frames.length - 1);
  const y = (phi) => 8 + ((height - 32) * (1 - phi)) / (1 - low);
  Object.assign(context, { font: "12px system-ui", fillStyle: colour("muted"), strokeStyle: colour("rule") });
  for (const level of [1, low]) {
    context.fillText(level.toFixed(1), 0, y(level) + 4);
    context.stroke(new Path2D(`M34 ${y(level)}H${width}`));
  }
  context.fillText(shown(frames[0].at), 34, height - 4);
  context.textAlign = "right";
  context.fillText(shown(frames.at(-1).at), width, height - 4);
  Object.assign(context, { strokeStyle: colour("accent"), fillStyle: colour("accent"), lineWidth: 2 });
  context.stroke(new Path2D(`M${frames.map((frame, number) => `${x(number)} ${y(frame.phi)}`).join("L")}`));
  context.beginPath();
  context.arc(x(Math.max(0, index)), y(frames[index]?.phi ?? 1), 5, 0, 2 * Math.PI);
  context.fill();
}

export async function rejected() {
  if (state.file) return nothing("Open a live agent to see its rejected events.");
  const listed = await call("rejected", { limit: 500 });
  const card = (event) =>
    h(
      "div",
      { className: "card" },
      h("span", { className: "text" }, event.reason),
      muted(`${event.kind} · sequence ${event.seq} · ${shown(event.stored_at)}`),
    );
  return [
    ...title("Rejected events", "They are in the log, and changed nothing."),
    ...(listed.rejected.length ? listed.rejected.map(card) : nothing("None.")),
    ...more(listed),
  ];
}
