// The slider over the activity histogram, the date picker and the play button.

import { byId, colour, minute, surface } from "./dom.js";
import { state, update } from "./state.js";

const slider = byId("slider");
const STEPS = Number(slider.max);
let activity = null;
let playing;

/** Where a difference starts by default: a quarter of the history before the chosen moment. */
export function lately() {
  if (!activity) return null;
  const [from, to] = bounds();
  return new Date(Math.min(to, Date.parse(state.at) || to) - (to - from) / 4).toISOString();
}

export function show(next = activity) {
  activity = next;
  const [from, to] = bounds();
  const share = state.at ? (Date.parse(state.at) - from) / (to - from || 1) : 1;
  slider.value = Math.round(share * STEPS);
  slider.ariaValueText = state.at ?? "now";
  slider.disabled = byId("play").disabled = !activity;
  if (document.activeElement !== byId("date")) byId("date").value = minute(state.at ?? Date.now());
  const [context, width, height] = surface(byId("activity"));
  const counts = activity?.counts ?? [];
  const [bar, most] = [width / counts.length, Math.max(...counts)];
  context.fillStyle = colour("accent");
  counts.forEach((count, index) => {
    context.globalAlpha = index / counts.length <= share ? 0.85 : 0.25;
    const tall = count && 2 + (height - 2) * Math.sqrt(count / most);
    context.fillRect(index * bar, height - tall, Math.max(1, bar - 1.5), tall);
  });
}

const bounds = () => [Date.parse(activity?.start), Date.parse(activity?.end)];

export function moveTo(step) {
  if (!activity) return;
  const [from, to] = bounds();
  const moment = Math.ceil(from + ((to - from) * Math.max(0, step)) / STEPS) + 1;
  update({ at: step >= STEPS ? null : new Date(moment).toISOString() });
}

export const nudge = (steps) => moveTo(Number(slider.value) + steps);

export function play(on = !playing) {
  clearInterval(playing);
  if (on && !state.at) moveTo(0);
  playing = on && setInterval(() => (state.at ? nudge(3) : play(false)), 40);
  Object.assign(byId("play"), { textContent: on ? "❚❚" : "▶", ariaLabel: on ? "Pause" : "Play" });
}

slider.oninput = () => moveTo(Number(slider.value));
slider.onpointerdown = () => play(false);
byId("play").onclick = () => play();
byId("now").onclick = () => update({ at: null });
byId("date").onchange = ({ target }) => update({ at: target.value ? `${target.value}Z` : null });
new ResizeObserver(() => show()).observe(byId("track"));
