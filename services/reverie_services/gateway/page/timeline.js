// The slider over the agent's activity, with its dates, zoom, date field and play button.

import { read } from "./api.js";
import { minute, shown } from "./format.js";
import { html, useEffect, useState } from "./html.js";
import { useLoaded } from "./loading.js";
import { TimeField } from "./parts.js";
import { adjust, go, hasSource, owner as ownerNow, state } from "./state.js";

const STEPS = 1000;
const DAY = 86_400_000;
const ZOOM = 4;
const SHORTEST_SPAN = 600_000;
const FRAME_MILLISECONDS = 50;

/** The span that the slider covers, and ways to move in it. */
export function useTimeline() {
  const owner = ownerNow();
  const [zoomed, setZoomed] = useState({});
  const [playing, setPlaying] = useState(false);
  const range = zoomed.owner === owner ? zoomed.range : undefined;
  const bars = async (span, signal) => {
    const [since, until] = span?.map((time) => new Date(time).toISOString()) ?? [];
    const fields = { as_of: null, limit: 0, activity_since: since, activity_until: until };
    return hasSource() ? (await read("constellation", fields, signal)).activity : null;
  };
  const whole = useLoaded((signal) => bars(undefined, signal), []).data;
  const part = useLoaded(async (signal) => (range ? bars(range, signal) : null), [range]).data;
  const [first, last] = [Date.parse(whole?.start), Date.parse(whole?.end) + 1];
  const [from, to] = range ?? [first, last];
  const stepOf = () => (state.at ? Math.min(Math.max(((Date.parse(state.at) - from) / (to - from)) * STEPS, 0), STEPS) : STEPS);

  const moveTo = (step) => {
    const time = Math.ceil(from + ((to - from) * Math.min(Math.max(step, 0), STEPS)) / STEPS) + 1;
    if (whole) adjust({ at: time > last ? null : new Date(time).toISOString() });
  };
  const zoom = (factor) => {
    const span = Math.max((to - from) / factor, SHORTEST_SPAN);
    const start = Math.min(Math.max((Date.parse(state.at) || last) - span / 2, first), last - span);
    setZoomed({ owner, range: span < last - first ? [Math.round(start), Math.round(start + span)] : undefined });
  };
  const play = () => {
    if (!playing && stepOf() >= STEPS) moveTo(0);
    setPlaying(Boolean(whole) && !playing);
  };
  useEffect(() => {
    const frame = () => (stepOf() >= STEPS ? setPlaying(false) : moveTo(stepOf() + 4));
    const timer = playing && setInterval(frame, FRAME_MILLISECONDS);
    return () => clearInterval(timer);
  }, [playing, from, to]);
  const counts = (range ? part : whole)?.counts ?? [];
  return { whole, counts, from, to, isZoomed: Boolean(range), playing, step: stepOf(), moveTo, zoom, play, pause: () => setPlaying(false) };
}

export function Timeline({ of: { whole, counts, from, to, isZoomed, playing, step, moveTo, zoom, play, pause } }) {
  const most = Math.max(...counts, 1);
  const outline = (share) => counts.map((count, bar) => (count && bar <= share * counts.length ? `M${bar} 1h.75v-${0.06 + 0.94 * Math.sqrt(count / most)}h-.75z` : "")).join("");
  const label = (time) => (to - from > 5 * DAY ? minute(time).slice(0, 10) : shown(time));
  const pick = (at) => {
    pause();
    adjust({ at });
  };
  return html`
    <footer>
      <div id="track">
        <svg viewBox="0 0 ${counts.length || 1} 1" preserveAspectRatio="none" aria-hidden="true">
          <path d=${outline(1)} opacity=".25" /><path d=${outline(step / STEPS)} />
        </svg>
        <input id="slider" type="range" max=${STEPS} value=${Math.round(step) || 0} disabled=${!whole} aria-label="Moment" aria-valuetext=${state.at ?? "now"}
          onPointerDown=${pause} onInput=${({ target }) => moveTo(Number(target.value))} />
        <div class="ticks muted">${whole ? [0, 0.25, 0.5, 0.75, 1].map((share) => html`<span>${label(from + share * (to - from))}</span>`) : null}</div>
      </div>
      <div class="row">
        <button aria-label=${playing ? "Pause" : "Play"} disabled=${!whole} onClick=${play}>${playing ? "❚❚" : "▶"}</button>
        <button aria-label="Zoom in on the moment" disabled=${!whole || to - from <= SHORTEST_SPAN} onClick=${() => zoom(ZOOM)}>+</button>
        <button aria-label="Zoom out" disabled=${!isZoomed} onClick=${() => zoom(1 / ZOOM)}>−</button>
        <${TimeField} id="date" aria-label="Moment, in UTC" title="In UTC, as every time on this page" value=${state.at ?? Date.now()} onPick=${pick} onFocus=${pause} />
        <button disabled=${!state.at} onClick=${() => (pause(), go({ at: null }))}>Now</button>
      </div>
    </footer>`;
}
