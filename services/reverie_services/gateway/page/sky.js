// The constellation's canvas: drawing it, and finding a point on it.

const CELL = 6; // pixels, in the grid that keeps labels off the points
const LABEL_REACH = 140;
const FONT = "600 12.5px system-ui";

export const HOME = { zoom: 1, x: 0, y: 0 };

/** Draws the sky, and returns its points. `ranks` has the place of each of a search's hits. */
export function paint(canvas, sky, camera, ranks, chosen) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const theme = themeOf(canvas);
  const margin = Math.min(70, width / 12);
  const place = ({ x, y }) => ({
    x: width / 2 + camera.x + x * camera.zoom * (width / 2 - margin),
    y: height / 2 + camera.y + y * camera.zoom * (height / 2 - 56),
  });
  const size = Math.max(1.5, Math.min(width / 110, 9, 80 / Math.sqrt(sky.nodes.length + 1))) * camera.zoom ** 0.4;
  const points = sky.nodes.map((node) => ({ node, ...place(node), r: size * (0.45 + Math.sqrt(node.mass)) }));
  const marked = new Set([...ranks.keys(), chosen, ...sky.links.flatMap((link) => [link.source, link.target])]);
  const byId = new Map(points.filter(({ node }) => marked.has(node.id)).map((point) => [point.node.id, point]));

  paintLinks(context, theme, sky.links, byId, chosen);
  context.globalAlpha = ranks.size ? 0.22 : 0.85;
  paintPoints(context, theme, points);
  context.globalAlpha = ranks.size ? 0.5 : 1;
  paintLabels(context, theme, sky.clusters.map((cluster) => ({ ...cluster, ...place(cluster) })), new Grid(width, height, points));
  context.globalAlpha = 1;
  const lit = [...new Set([...ranks.keys(), chosen])].flatMap((id) => byId.get(id) ?? []);
  lit.forEach((point, index) => {
    paintMark(context, theme, point, point.node.id === chosen);
    const crowded = lit.slice(0, index).some((better) => Math.hypot(better.x - point.x, better.y - point.y) < 26);
    if (!crowded && ranks.has(point.node.id)) caption(context, theme.ink, ranks.get(point.node.id), point.x, point.y + point.r + 16);
  });
  return points;
}

export function pointAt(points, { offsetX, offsetY }) {
  const distance = (point) => Math.hypot(point.x - offsetX, point.y - offsetY) - point.r;
  return points.filter((point) => distance(point) < 6).sort((a, b) => distance(a) - distance(b))[0];
}

/** The camera after a zoom that leaves the point x, y from the centre where it is. */
export function zoomed(camera, factor, x = 0, y = 0) {
  const zoom = Math.max(1, Math.min(60, camera.zoom * factor));
  const change = zoom / camera.zoom;
  return zoom === 1 ? HOME : { zoom, x: x + (camera.x - x) * change, y: y + (camera.y - y) * change };
}

/** The style sheet gives the canvas these colours, resolved for the scheme. */
function themeOf(canvas) {
  const { color: ink, outlineColor: muted, caretColor: imagined } = getComputedStyle(canvas);
  return { ink, muted, imagined, dark: Number(ink.match(/\d+/)[0]) > 128 };
}

const hue = (theme, cluster, lightness) => `oklch(${theme.dark ? 0.78 + lightness : 0.58 - lightness} 0.13 ${(cluster * 137.5 + 250) % 360})`;

function paintLinks(context, theme, links, points, chosen) {
  for (const link of links) {
    const [from, to] = [points.get(link.source), points.get(link.target)];
    if (!from || !to) continue;
    context.globalAlpha = [link.source, link.target].includes(chosen) ? 1 : 0.25;
    context.strokeStyle = link.kind === "derived" ? theme.imagined : theme.muted;
    context.setLineDash(link.kind === "derived" ? [3, 4] : []);
    context.stroke(new Path2D(`M${from.x} ${from.y}L${to.x} ${to.y}`));
  }
  context.setLineDash([]);
}

function paintPoints(context, theme, points) {
  for (const [cluster, members] of Map.groupBy(points, ({ node }) => (node.synthetic ? -1 : node.cluster))) {
    Object.assign(context, { fillStyle: hue(theme, cluster, 0), strokeStyle: theme.imagined, lineWidth: 1.5 });
    for (const { x, y, r } of members) {
      if (cluster < 0) {
        const d = r + 2.5;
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

function paintMark(context, theme, point, isChosen) {
  paintPoints(context, theme, [{ ...point, r: point.r + 1.5 }]);
  Object.assign(context, { strokeStyle: theme.ink, lineWidth: isChosen ? 2.5 : 1 });
  context.beginPath();
  context.arc(point.x, point.y, point.r + 6, 0, 2 * Math.PI);
  context.stroke();
}

function caption(context, colour, text, x, y) {
  Object.assign(context, { font: FONT, textAlign: "center", textBaseline: "middle", fillStyle: colour });
  context.fillText(text, x, y);
}

/** Each label has its cluster's colour, and the nearest free place. With none, it is left to the tooltip. */
function paintLabels(context, theme, clusters, grid) {
  context.font = FONT;
  for (const { id, label, x, y } of clusters.toSorted((a, b) => b.size - a.size)) {
    const half = context.measureText(label).width / 2;
    const spot = OFFSETS.find(([dx, dy]) => grid.isFree(x + dx, y + dy, half, 8));
    if (!spot) continue;
    grid.take(x + spot[0], y + spot[1], half + CELL, 8);
    caption(context, hue(theme, id, 0.08), label, x + spot[0], y + spot[1]);
  }
}

const STEPS = Array.from({ length: 29 }, (_, step) => ((step - 14) * LABEL_REACH) / 14);
const OFFSETS = STEPS.flatMap((dx) => STEPS.map((dy) => [dx, dy])).sort((a, b) => Math.hypot(...a) - Math.hypot(...b));

/** Which parts of the canvas have something on them. */
class Grid {
  constructor(width, height, points) {
    Object.assign(this, { columns: Math.ceil(width / CELL), rows: Math.ceil(height / CELL) });
    this.taken = new Uint8Array(this.columns * this.rows);
    for (const { x, y, r } of points) this.take(x, y, r + 1, r + 1);
    this.take(width / 2, 16, width / 2, 24); // the caption
    this.take(width / 2, height - 14, width / 2, 16); // the legend
  }

  /** The index of each cell of a box, or -1 for one off the canvas. */
  *cells(x, y, halfWidth, halfHeight) {
    for (let row = Math.floor((y - halfHeight) / CELL); row * CELL <= y + halfHeight; row++) {
      for (let column = Math.floor((x - halfWidth) / CELL); column * CELL <= x + halfWidth; column++) {
        yield row < 0 || column < 0 || row >= this.rows || column >= this.columns ? -1 : row * this.columns + column;
      }
    }
  }

  take(...box) {
    for (const cell of this.cells(...box)) if (cell >= 0) this.taken[cell] = 1;
  }

  isFree(...box) {
    for (const cell of this.cells(...box)) if (cell < 0 || this.taken[cell]) return false;
    return true;
  }
}
