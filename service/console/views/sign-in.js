import { field, formOf, submit } from "../components/controls.js";
import { brand } from "../components/layout.js";
import { notice } from "../components/states.js";
import { signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";

const REFUSED = "That token is not right. Check that you copied all of it.";

export function signInView(onSignedIn, linkRefused) {
  document.title = "Sign in · Watchword";
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const output = h("div", linkRefused && notice("bad", "The token in that link is not right."));

  async function enter() {
    const [typed, inLink] = token.value.trim().split("#token=");
    await signIn(inLink ? decodeURIComponent(inLink) : typed).catch((error) => {
      throw error.status === 401 ? new Error(REFUSED) : error;
    });
    onSignedIn();
  }

  const hint = [
    h("code", "watchword serve"),
    " prints it at start, unless you set ",
    h("code", "WATCHWORD_TOKEN"),
    ".",
  ];
  const entry = formOf(enter, output, field("Token", token, hint), output, submit("Sign in"));
  return h("main.sign-in", h("div.card.stack", brand(), h("h1", "Sign in"), entry));
}
