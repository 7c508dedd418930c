// The state that all agents share.

import { get } from "../api.js";
import { counted, number, shown } from "../format.js";
import { html } from "../html.js";
import { Loaded, useLoaded } from "../loading.js";
import { Command, Title } from "../parts.js";
import { state } from "../state.js";

const MILLISECONDS = 3000;

export function Substrate() {
  return html`
    <${Title} name="Substrate">
      One state that every agent may add to. A memory that is absorbed adds a wave to one of 96 classes, by a hash of its text. It holds
      no text, and changes no recall.
    <//>
    ${state.file ? html`<p>A file holds no substrate.</p>` : html`<${Figures} />`}`;
}

function Figures() {
  const status = useLoaded((signal) => get("substrate", { at: state.at }, signal), [state.at], MILLISECONDS);
  const history = useLoaded((signal) => get("substrate/timeline", {}, signal), [], MILLISECONDS);
  return html`
    <${Loaded} of=${status}>${(data) => html`<${Classes} ...${data} />`}<//>
    <${Loaded} of=${history}>${({ frames }) => (frames.length > 1 ? html`<${Chart} frames=${frames} />` : null)}<//>`;
}

function Classes({ wavefronts, absorbs, contributors, phi, energies }) {
  const most = Math.max(...energies);
  const shade = (energy) => ({ background: `color-mix(in oklab, var(--accent) ${(70 * (energy - 1)) / (most - 1 || 1)}%, var(--panel))` });
  return html`
    <p><strong>${counted(wavefronts, "wavefront")}</strong>: 96 anchors, and ${number(absorbs)} absorbed from ${counted(contributors, "agent")}.</p>
    ${absorbs || state.at ? null : html`<p>To add this agent's memories: <${Command}>substrate backfill<//></p>`}
    <div class="classes">${energies.map((energy, index) => html`<div style=${shade(energy)} title="Class ${index}: energy ${energy.toFixed(2)}">${index}</div>`)}</div>
    <p class="row muted">Each class's energy, from 1 <i class="scale" /> to ${most.toFixed(1)}</p>
    <p><strong>Φ ${phi.toFixed(3)}</strong> <span class="muted">is how evenly the energy is spread, over the logarithm of the wavefronts. It falls as they grow.</span></p>`;
}

function Chart({ frames }) {
  const low = Math.min(0.9, Math.floor(10 * Math.min(...frames.map(({ phi }) => phi))) / 10);
  const [start, end] = [frames[0], frames.at(-1)].map(({ at }) => Date.parse(at));
  const x = (time) => Math.min(Math.max((Date.parse(time) - start) / (end - start || 1), 0), 1);
  return html`
    <h3>Φ over time, from ${low.toFixed(1)} at the bottom to 1</h3>
    <svg class="chart" viewBox="0 0 1 1" preserveAspectRatio="none" role="img" aria-label="Φ over time">
      <path d="M${frames.map(({ at, phi }) => `${x(at)} ${(1 - phi) / (1 - low)}`).join("L")}" />
      ${state.at ? html`<path class="moment" d="M${x(state.at)} 0v1" />` : null}
    </svg>
    <div class="row spread muted"><span>${shown(start)}</span><span>${shown(end)}</span></div>`;
}
