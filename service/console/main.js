// Signs in if need be, then shows the console until the session ends.

import { loaded } from "./components/states.js";
import { auth, get, signIn } from "./lib/api.js";
import { labelsOf } from "./lib/catalogue.js";
import { colourOf } from "./lib/colours.js";
import { fill, h } from "./lib/dom.js";
import { shell } from "./views/shell.js";
import { signInView } from "./views/sign-in.js";

let session = new AbortController();

/** `serve` prints a link with the token in its fragment. It leaves the address bar before anything else happens. */
function start() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) history.replaceState(null, "", location.pathname);
  session.abort();
  session = new AbortController();
  fill(
    document.body,
    h(
      "main",
      loaded(() => enter(token, session.signal)),
    ),
  );
}

async function enter(token, signal) {
  try {
    if (token) await signIn(decodeURIComponent(token));
    const status = await get("status", {}, signal);
    (await labelsOf()).forEach(colourOf); // Colours follow the order of the definitions, whichever view comes first.
    auth.addEventListener("expired", start, { signal });
    document.body.dataset.role = status.role;
    fill(document.body, shell(status, start, signal));
  } catch (error) {
    if (error.status !== 401) throw error;
    fill(document.body, signInView(start, Boolean(token)))
      .querySelector("input")
      .focus();
  }
}

addEventListener("hashchange", () => location.hash.startsWith("#token=") && start());
start();
