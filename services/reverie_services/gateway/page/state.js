// What is being looked at. It lives in the URL, so a link restores the view.

const KEYS = ["agent", "file", "view", "at", "since", "q", "memory"];
const listeners = [];
const query = new URLSearchParams(location.search);
let saving;

export const state = Object.fromEntries(KEYS.map((key) => [key, query.get(key)]));

export const onChange = (listener) => listeners.push(listener);

export function update(changes) {
  const changed = new Set(Object.keys(changes).filter((key) => state[key] !== changes[key]));
  Object.assign(state, changes);
  if (!changed.size) return;
  clearTimeout(saving); // browsers limit how often the URL may change
  saving = setTimeout(() => {
    const kept = Object.entries(state).filter(([, value]) => value);
    history.replaceState(null, "", `?${new URLSearchParams(kept)}`);
  }, 100);
  for (const listener of listeners) listener(changed);
}
