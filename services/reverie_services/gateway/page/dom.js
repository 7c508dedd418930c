// Every piece of users' text reaches the page through `h`, as a text node.

export const byId = (id) => document.getElementById(id);

export function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const muted = (...children) => h("div", { className: "muted" }, ...children);
export const minute = (time) => new Date(time).toISOString().slice(0, 16);
export const shown = (time) => minute(time).replace("T", " ");
export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** A theme colour, resolved for the current scheme. */
export function colour(name) {
  const probe = document.body.appendChild(h("span"));
  probe.style.color = `var(--${name})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

/** A cleared 2D context in CSS pixels, with the canvas's width and height. */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return [context, width, height];
}

function standing(memory) {
  if (memory.superseded_by) return "superseded";
  if (memory.outdated_by) return "may be outdated";
  return !(memory.simulated || memory.dreamed) && Date.parse(memory.occurred_at) > Date.now() + 60_000 && "upcoming";
}

export function memoryCard(memory, onclick, ...extra) {
  const imagined = memory.simulated || memory.dreamed;
  return h(
    onclick ? "button" : "div",
    { className: imagined ? "card imagined" : "card", onclick },
    ...extra,
    h("span", { className: "text" }, memory.content),
    muted(
      imagined && h("span", { className: "badge" }, memory.dreamed ? "dreamed" : "imagined"),
      standing(memory) && h("span", { className: "badge" }, standing(memory)),
      [shown(memory.occurred_at), memory.source].filter(Boolean).join(" · "),
    ),
  );
}

let fading;
export function notify(message) {
  Object.assign(byId("notice"), { textContent: message, hidden: false });
  clearTimeout(fading);
  fading = setTimeout(() => (byId("notice").hidden = true), 6000);
}
