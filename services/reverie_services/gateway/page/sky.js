// The constellation's canvas: drawing, zooming, and picking a point.

import { byId, colour, surface } from "./dom.js";
import { state, update } from "./state.js";

const canvas = byId("sky");
const camera = { zoom: 1, x: 0, y: 0 };
let sky = { nodes: [], links: [], clusters: [] };
let present = []; // the fullest set of nodes seen, to draw from while the next moment loads
let drawn = [];
let hits = new Map();
let skyAt = null;
let frame;
let theme;

export const links = () => sky.links;

export function show(next, at) {
  [sky, skyAt] = [next, at];
  if (!at || next.nodes.length > present.length) present = next.nodes;
  draw();
}

export function reset() {
  Object.assign(camera, { zoom: 1, x: 0, y: 0 });
  present = [];
  show({ nodes: [], links: [], clusters: [] }, null);
}

export function light(ids) {
  hits = new Map(ids.map((id, rank) => [id, rank + 1]));
  draw();
}

export function retheme() {
  theme = Object.fromEntries(["ink", "muted", "ground", "imagined"].map((name) => [name, colour(name)]));
  theme.dark = Number(theme.ground.match(/\d+/)[0]) < 128;
  draw();
}

export function draw() {
  frame ??= requestAnimationFrame(paint);
}

function visibleNodes() {
  if (skyAt === state.at || !state.at) return sky.nodes;
  const cut = Date.parse(state.at) / 1000;
  return (cut > Date.parse(skyAt) / 1000 ? present : sky.nodes).filter((node) => node.born <= cut);
}

function paint() {
  frame = undefined;
  const [context, width, height] = surface(canvas);
  const place = ({ x, y }) => ({
    x: width / 2 + camera.x + x * camera.zoom * (width / 2 - 70),
    y: height / 2 + camera.y + y * camera.zoom * (height / 2 - 56),
  });
  const size = Math.max(1.5, Math.min(9, 80 / Math.sqrt(present.length + 1))) * camera.zoom ** 0.4;
  drawn = visibleNodes().map((node) => ({ node, ...place(node), r: size * (0.45 + Math.sqrt(node.mass)) }));
  const marked = new Set([...hits.keys(), state.memory, ...sky.links.flatMap((l) => [l.source, l.target])]);
  const points = new Map(drawn.filter(({ node }) => marked.has(node.id)).map((p) => [p.node.id, p]));
  paintLinks(context, points);
  context.globalAlpha = hits.size ? 0.22 : 0.85;
  paintPoints(context, drawn);
  context.globalAlpha = hits.size ? 0.5 : 1;
  paintLabels(context, sky.clusters.map((cluster) => ({ ...cluster, ...place(cluster) })), width);
  context.globalAlpha = 1;
  const lit = [...new Set([...hits.keys(), state.memory])].flatMap((id) => points.get(id) ?? []);
  for (const point of lit) paintMark(context, point, point.node.id === state.memory);
  lit.forEach((point, index) => {
    const crowded = lit.slice(0, index).some((better) => Math.hypot(better.x - point.x, better.y - point.y) < 26);
    if (!crowded && hits.has(point.node.id)) caption(context, hits.get(point.node.id), point.x, point.y + point.r + 20);
  });
}

function paintLinks(context, points) {
  for (const link of sky.links) {
    const [from, to] = [points.get(link.source), points.get(link.target)];
    if (!from || !to) continue;
    context.globalAlpha = [link.source, link.target].includes(state.memory) ? 1 : 0.25;
    context.strokeStyle = link.kind === "derived" ? theme.imagined : theme.muted;
    context.setLineDash(link.kind === "derived" ? [3, 4] : []);
    context.stroke(new Path2D(`M${from.x} ${from.y}L${to.x} ${to.y}`));
  }
  context.setLineDash([]);
}

function paintPoints(context, points) {
  for (const [cluster, members] of Map.groupBy(points, ({ node }) => (node.synthetic ? -1 : node.cluster))) {
    context.fillStyle = `oklch(${theme.dark ? 0.78 : 0.58} 0.13 ${(cluster * 137.5 + 250) % 360})`;
    for (const { x, y, r } of members) {
      if (cluster < 0) {
        const d = r + 2.5;
        Object.assign(context, { strokeStyle: theme.imagined, lineWidth: 1.5 });
        context.stroke(new Path2D(`M${x} ${y - d}l${d} ${d}l${-d} ${d}l${-d} ${-d}z`));
      } else if (r < 2) {
        context.fillRect(x - r, y - r, 2 * r, 2 * r); // at this size a square looks the same, and is quicker
      } else {
        context.beginPath();
        context.arc(x, y, r, 0, 2 * Math.PI);
        context.fill();
      }
    }
  }
}

function caption(context, text, x, y) {
  Object.assign(context, { font: "600 12.5px system-ui", textAlign: "center", lineJoin: "round" });
  Object.assign(context, { lineWidth: 5, strokeStyle: theme.ground, fillStyle: theme.ink });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function paintLabels(context, clusters, width) {
  const taken = [];
  for (const { label, x: centre, y } of clusters.sort((a, b) => b.size - a.size)) {
    const half = label.length * 3.6;
    const x = camera.zoom === 1 ? Math.max(half + 8, Math.min(width - half - 8, centre)) : centre;
    if (taken.some((other) => Math.abs(other.y - y) < 18 && Math.abs(other.x - x) < other.half + half)) continue;
    taken.push({ x, y, half });
    caption(context, label, x, y - 12);
  }
}

function paintMark(context, point, selected) {
  paintPoints(context, [{ ...point, r: point.r + 1.5 }]);
  Object.assign(context, { strokeStyle: theme.ink, lineWidth: selected ? 2.5 : 1 });
  context.beginPath();
  context.arc(point.x, point.y, point.r + 6, 0, 2 * Math.PI);
  context.stroke();
}

function pointAt({ offsetX, offsetY }) {
  const distance = (point) => Math.hypot(point.x - offsetX, point.y - offsetY) - point.r;
  return drawn.filter((point) => distance(point) < 6).sort((a, b) => distance(a) - distance(b))[0];
}

function zoomBy(factor, x = 0, y = 0) {
  const zoom = Math.max(1, Math.min(60, camera.zoom * factor));
  const change = zoom / camera.zoom;
  const centre = zoom === 1 ? { x: 0, y: 0 } : { x: x + (camera.x - x) * change, y: y + (camera.y - y) * change };
  Object.assign(camera, { zoom, ...centre });
  draw();
}

let dragged = 0;
canvas.onpointerdown = () => (dragged = 0);
canvas.onpointerleave = () => (byId("tip").hidden = true);
canvas.onpointermove = (event) => {
  if (event.buttons) {
    dragged += Math.hypot(event.movementX, event.movementY);
    Object.assign(camera, { x: camera.x + event.movementX, y: camera.y + event.movementY });
    draw();
  }
  const point = !event.buttons && pointAt(event);
  Object.assign(byId("tip"), { hidden: !point, textContent: point ? point.node.label : "" });
  const left = Math.min(event.offsetX + 14, canvas.clientWidth - 330);
  Object.assign(byId("tip").style, { left: `${left}px`, top: `${event.offsetY + 14}px` });
  canvas.style.cursor = point ? "pointer" : "grab";
};
canvas.onclick = (event) => dragged < 4 && update({ memory: pointAt(event)?.node.id ?? null });
canvas.onwheel = (event) => {
  event.preventDefault();
  const [x, y] = [event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2];
  zoomBy(Math.exp(-event.deltaY / 400), x, y);
};
canvas.onkeydown = ({ key }) => {
  const step = { n: 1, p: -1 }[key];
  if (step && drawn.length) {
    const index = drawn.findIndex(({ node }) => node.id === state.memory);
    update({ memory: drawn.at((index + step) % drawn.length).node.id });
  }
  if (key === "+" || key === "-") zoomBy(key === "+" ? 1.4 : 1 / 1.4);
};
new ResizeObserver(draw).observe(canvas);
