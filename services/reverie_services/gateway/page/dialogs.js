// Questions that need an answer before anything else: a confirmation, a form, the token.

import { request, token } from "./api.js";
import { html, useLayoutEffect, useRef, useState } from "./html.js";
import { nameOf, owner, session, tell } from "./state.js";

/**
 * Opens a dialog. `submit` gets the form's fields; if it fails, the dialog stays and says why.
 * With no `submit`, it only informs.
 */
export const ask = (dialog) => tell({ dialog: { ...dialog, whose: owner(), draft: {} } });

export function Dialog({ title, body, confirm, danger, submit, whose, draft }) {
  const dialog = useRef();
  const isEdited = () => Object.keys(draft).length > 0;
  useLayoutEffect(() => {
    dialog.current.showModal();
    for (const [name, value] of Object.entries(draft)) dialog.current.querySelector("form").elements[name].value = value; // after signing in again
    window.onbeforeunload = (event) => (isEdited() ? event.preventDefault() : undefined);
    return () => (window.onbeforeunload = null);
  }, []);
  const close = () => tell({ dialog: null });
  const send = async (fields) => {
    // Back and Forward work behind a dialog.
    if (owner() !== whose) throw new Error(`This is for ${nameOf(whose)}, and the page now shows another agent. Go back to it, or cancel.`);
    await submit(fields);
    close();
  };
  return html`
    <dialog ref=${dialog} aria-label=${title} onClose=${close} onInput=${({ target }) => (draft[target.name] = target.value)}
      onKeyDown=${(event) => event.key === "Escape" && isEdited() && event.preventDefault()}>
      <h2>${title}</h2>
      ${submit ? html`<p class="muted">For <bdi>${nameOf(whose)}</bdi></p>` : null}
      <${Form} submit=${send} confirm=${submit && confirm} danger=${danger} cancel=${close}>${body}<//>
    </dialog>`;
}

/** It is sent once, however often it is clicked, and keeps what was typed if that fails. */
export function Form({ submit, confirm, danger, cancel, disabled, children }) {
  const [progress, setProgress] = useState({});
  const busy = useRef(false);
  const send = async (event) => {
    event.preventDefault();
    if (busy.current) return;
    busy.current = true;
    setProgress({ busy: true });
    const problem = await submit(Object.fromEntries(new FormData(event.target))).then(() => null, (error) => error.message);
    busy.current = false;
    setProgress({ problem });
  };
  return html`
    <form onSubmit=${send}>
      ${children}
      ${progress.problem ? html`<p class="problem" role="alert">${progress.problem}</p>` : null}
      <div class="row">
        ${cancel ? html`<button type="button" autofocus=${danger} onClick=${cancel}>${confirm ? "Cancel" : "Close"}</button>` : null}
        ${confirm ? html`<button class=${danger ? "danger" : "primary"} disabled=${progress.busy || disabled}>${confirm}</button>` : null}
      </div>
    </form>`;
}

export const Field = ({ label, value, as: Tag = "input", ...rest }) =>
  html`<label>${label}<${Tag} dir="auto" autocomplete="off" defaultValue=${value ?? ""} ...${rest} /></label>`;

export function SignIn() {
  const submit = async (fields) => {
    const bearer = fields.token.trim();
    if (!/^[ -~]+$/.test(bearer)) throw new Error("A token has only plain letters, digits and signs. Was a curly quote copied with it?");
    await request("api/agents?limit=1", { bearer }).catch((error) => {
      throw error.code === "unauthorized" ? new Error("That token is wrong, or has been revoked.") : error;
    });
    token.set(bearer);
    tell({ signIn: null, pulse: session.pulse + 1 });
  };
  const hint = session.signIn.split(". ").at(-1).split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
  return html`
    <section id="sign-in">
      <h1>Reverie</h1>
      <p>${token.get() ? "Your token is no longer accepted." : "This server needs a token."} ${hint}</p>
      <${Form} submit=${submit} confirm="Sign in"><${Field} label="Token" name="token" type="password" required autofocus /><//>
    </section>`;
}

/** Loading the page again leaves nothing of what was read. */
export function signOut() {
  token.set(null);
  location.reload();
}
