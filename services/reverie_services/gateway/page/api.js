import { byId, notify } from "./dom.js";
import { state } from "./state.js";

let asking;

function askForToken() {
  asking ??= new Promise((resolve) => {
    byId("login").showModal();
    byId("login").onclose = () => {
      sessionStorage.setItem("token", byId("token").value.trim());
      asking = undefined;
      resolve();
    };
  });
  return asking;
}

export async function request(path, body, type = "application/json") {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const headers = { "content-type": type, ...(token && { authorization: `Bearer ${token}` }) };
    const response = await fetch(path, { method: body ? "POST" : "GET", headers, body });
    if (response.status === 401) {
      await askForToken();
      continue;
    }
    const reply = await response.json();
    if (!response.ok) throw Object.assign(new Error(reply.error.message), reply.error);
    return reply;
  }
}

export function call(verb, fields = {}) {
  const owner = state.file ? `files/${encodeURIComponent(state.file)}` : `agents/${encodeURIComponent(state.agent)}`;
  return request(`api/${owner}/${verb}`, JSON.stringify(fields));
}

/** A read at the chosen moment, with imagined rows. */
export const read = (verb, fields) => call(verb, { as_of: state.at, include_synthetic: true, ...fields });

export function constellation(include) {
  if (state.file) return read("constellation", { include });
  const query = new URLSearchParams({ agent: state.agent, include_synthetic: true });
  if (state.at) query.set("to", state.at);
  for (const id of include) query.append("include", id);
  return request(`api/hrm/replay?${query}`);
}

/** Runs the work one at a time. Calls that come meanwhile cause one more run, not one each. */
export function coalesced(work) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    for (running = true; again; ) {
      again = false;
      await work().catch((error) => notify(error.message));
    }
    running = false;
  };
}
