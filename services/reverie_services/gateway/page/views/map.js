// The constellation: near means similar, and size is mass.

import { get, read } from "../api.js";
import { memories, number } from "../format.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../html.js";
import { Loaded, useLoaded } from "../loading.js";
import { Command } from "../parts.js";
import { HOME, paint, pointAt, zoomed } from "../sky.js";
import { go, nameOf, state } from "../state.js";

const CLICK_PIXELS = 4;

/** While it is shown, the constellation with these ids in its sample. */
export function useSky(isShown, include) {
  const load = async (signal) => {
    if (!isShown) return undefined;
    if (state.file) return read("constellation", { include }, signal);
    return get("hrm/replay", { agent: state.agent, to: state.at, include, include_synthetic: true }, signal);
  };
  return useLoaded(load, isShown ? [state.at, include] : []);
}

export function Constellation({ sky, hits }) {
  return html`<div id="map"><${Loaded} of=${sky}>${(data) => html`<${Chart} sky=${data} hits=${hits} />`}<//></div>`;
}

function Chart({ sky, hits }) {
  const canvas = useRef();
  const points = useRef([]);
  const dragged = useRef(0);
  const [camera, setCamera] = useState(HOME);
  const [tip, setTip] = useState(null);
  const [size, setSize] = useState();
  useEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setSize(contentRect));
    observer.observe(canvas.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    points.current = paint(canvas.current, sky, camera, new Map(hits.map((id, rank) => [id, rank + 1])), state.memory);
  }, [sky, camera, size, hits.join(), state.memory, document.documentElement.dataset.theme]);

  const move = (event) => {
    if (event.buttons) {
      dragged.current += Math.hypot(event.movementX, event.movementY);
      setCamera((own) => ({ ...own, x: own.x + event.movementX, y: own.y + event.movementY }));
    }
    setTip(event.buttons ? null : pointAt(points.current, event));
  };
  const wheel = (event) => {
    event.preventDefault();
    const { clientWidth, clientHeight } = canvas.current;
    setCamera((own) => zoomed(own, Math.exp(-event.deltaY / 400), event.offsetX - clientWidth / 2, event.offsetY - clientHeight / 2));
  };
  const step = (by) => {
    const index = sky.nodes.findIndex((node) => node.id === state.memory);
    if (sky.nodes.length) go({ memory: sky.nodes.at((index + by) % sky.nodes.length).id });
  };
  const zoom = (factor) => () => setCamera(zoomed(camera, factor));
  const keys = { n: () => step(1), p: () => step(-1), "+": zoom(1.4), "-": zoom(1 / 1.4), 0: () => setCamera(HOME) };
  const imagined = sky.sampled ? 0 : sky.nodes.filter((node) => node.synthetic).length;
  const total = memories(sky.total - imagined) + (imagined ? `, ${imagined} imagined` : "");
  return html`
    <canvas id="sky" ref=${canvas} tabindex="0" aria-label="Constellation of memories. Press n and p to step through them."
      class=${tip ? "pointing" : ""} onPointerDown=${() => (dragged.current = 0)} onPointerMove=${move} onPointerLeave=${() => setTip(null)}
      onClick=${(event) => dragged.current < CLICK_PIXELS && go({ memory: pointAt(points.current, event)?.node.id ?? null })}
      onWheel=${wheel} onKeyDown=${({ key }) => keys[key]?.()} />
    <div id="caption">
      <strong id="source">${state.file ? sky.source : sky.source.replace(state.agent, () => nameOf(state.agent))}</strong>
      <span id="count" class="muted">${sky.sampled ? `a sample of ${number(sky.nodes.length)} from ${total}` : total}</span>
    </div>
    <div id="camera" class="row">
      <button aria-label="Zoom in on the map" onClick=${zoom(1.6)}>+</button>
      <button aria-label="Zoom out of the map" disabled=${camera.zoom === 1} onClick=${zoom(1 / 1.6)}>−</button>
      <button disabled=${camera === HOME} onClick=${keys[0]}>Reset</button>
    </div>
    <div id="legend" class="muted"><i class="dot" />fact, sized by mass<i class="diamond" />imagined<i class="line" />link</div>
    ${tip ? html`<${Tip} point=${tip} clusters=${sky.clusters} room=${canvas.current.clientWidth} />` : null}
    ${sky.total ? null : html`<div id="empty">${sky.activity ? "Nothing is remembered at this moment." : html`<${NoMemories} />`}</div>`}`;
}

function Tip({ point: { node, x, y }, clusters, room }) {
  const style = { left: `${Math.max(0, Math.min(x + 14, room - 330))}px`, top: `${y + 14}px` };
  return html`<div id="tip" style=${style} dir="auto">${node.label}<span class="muted">${clusters.find(({ id }) => id === node.cluster)?.label}</span></div>`;
}

export const NoMemories = () => html`
  <h2>No memories yet</h2>
  <p><${Command}>remember "Ada lives in Lisbon"<//></p>
  <p>or load a sample: <${Command}>import --sample<//></p>`;
