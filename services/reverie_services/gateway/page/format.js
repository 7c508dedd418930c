// Times and numbers as the page shows them. Every time is in UTC.

export const minute = (time) => new Date(time).toISOString().slice(0, 16);
export const shown = (time) => minute(time).replace("T", " ");
export const number = (count) => count.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const memories = (count) => counted(count, "memory", "memories");
export const names = (text) => text.split(",").map((name) => name.trim()).filter(Boolean);

/** An ISO time as the page keeps it, or null if the text is none. A bare date is the end of its day. */
export function moment(text) {
  const parts = /^([12]\d{3}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?)?$/.exec(text ?? "");
  const time = parts && Date.parse(`${parts[1]}T${parts[2] ?? "23:59:59.999"}${parts[3] ?? "Z"}`);
  const isReal = time && new Date(parts[1]).toISOString().startsWith(parts[1]); // 30 February would become March
  return isReal ? new Date(time).toISOString() : null;
}
