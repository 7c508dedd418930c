// Something that is read from the server, and how far it can be trusted.
//
// An answer belongs to the question that it was asked for. While another question is under way it
// stays, dimmed, so that the page does not flicker; if that fails, it goes. An answer that could
// not be renewed stays, and is marked stale. Each part loads alone, so a slow one holds up no other.

import { shown } from "./format.js";
import { html, useEffect, useReducer, useRef, useState } from "./html.js";
import { owner as ownerNow, session } from "./state.js";

const ABANDONED_AFTER = 1000; // milliseconds; a quicker request may finish, so that playing shows its frames

class Resource {
  constructor(redraw) {
    this.redraw = redraw;
  }

  ask(load, question, owner) {
    const slow = this.running && this.running.question !== question && performance.now() - this.running.since > ABANDONED_AFTER;
    if (slow) this.running.stop.abort();
    this.next = { load, question, owner };
    if (!this.running) this.work();
  }

  async work() {
    while (this.next) {
      const { load, question, owner } = this.next;
      const stop = new AbortController();
      Object.assign(this, { next: null, running: { question, stop, since: performance.now() } });
      try {
        this.answer = { question, owner, data: await load(stop.signal), at: Date.now() };
        this.failure = null;
      } catch (error) {
        if (!stop.signal.aborted) this.failure = { question, error };
      }
      this.redraw();
    }
    this.running = null;
  }

  close() {
    this.next = null;
    this.running?.stop.abort();
  }
}

/**
 * `{ data, error, loading, at }` for a question: the agent or file, and `asked`.
 * It is asked again when the agent changes, and `every` so many milliseconds if that is given.
 */
export function useLoaded(load, asked, every) {
  const [, redraw] = useReducer((count) => count + 1, 0);
  const resource = (useRef().current ??= new Resource(redraw));
  const owner = ownerNow();
  const question = JSON.stringify([owner, ...asked]);
  useEffect(() => {
    resource.ask(load, question, owner);
    const timer = every && setInterval(() => document.hidden || resource.running || resource.ask(load, question, owner), every);
    return () => clearInterval(timer);
  }, [question, session.pulse]);
  useEffect(() => () => resource.close(), []);

  const { answer, failure } = resource;
  const error = failure?.question === question ? failure.error.message : session.offline;
  if (answer?.question === question) return { data: answer.data, at: answer.at, error };
  return error ? { error } : { data: answer?.owner === owner ? answer.data : undefined, loading: true };
}

/** Draws its child, a function of the data, under a word on its state. */
export function Loaded({ of: { data, error, loading, at }, children }) {
  const has = data !== undefined;
  return html`
    <div class="loaded" aria-busy=${Boolean(loading)}>
      ${loading ? html`<p class="loading" role="status">Loading…</p>` : null}
      ${error ? html`<p class="problem" role="alert">${has ? `Stale: this is as it was at ${shown(at)}. ` : ""}${error}</p>` : null}
      <div class="answer">${has ? children(data) : null}</div>
    </div>`;
}

/** A list that is read a page at a time. `load` gets the cursor, and its reply has the next. */
export function usePaged(load, asked, every) {
  const question = JSON.stringify([ownerNow(), ...asked]);
  const [trail, setTrail] = useState({ question, cursors: [] });
  const cursors = trail.question === question ? trail.cursors : [];
  const page = useLoaded((signal) => load(cursors.at(-1), signal), [...asked, cursors.at(-1)], every);
  const next = !page.loading && page.data?.cursor;
  const turn = (to) => (event) => {
    setTrail({ question, cursors: to });
    event.target.closest(".scrolls")?.scrollTo(0, 0);
  };
  const pager = (cursors.length || page.data?.cursor) && html`
    <div class="row pager">
      <button disabled=${!cursors.length} onClick=${turn(cursors.slice(0, -1))}>Previous</button>
      <span class="muted">Page ${cursors.length + 1}</span>
      <button disabled=${!next} onClick=${turn([...cursors, next])}>Next</button>
    </div>`;
  return { ...page, pager: pager || null };
}
