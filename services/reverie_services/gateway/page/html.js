// Preact, with templates in place of a build step. Whatever a template is given becomes text.

import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export const html = htm.bind(h);
export { render } from "./vendor/preact.js";
export { useEffect, useLayoutEffect, useReducer, useRef, useState } from "./vendor/hooks.js";
