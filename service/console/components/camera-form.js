import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { button, checkbox, field, formOf, submit } from "./controls.js";
import { dialog } from "./dialog.js";
import { notice, waiting } from "./states.js";

export function addCamera(onAdded) {
  dialog("Add a camera", (close, signal) => {
    const [source, name, output] = [
      sourceFields(),
      h("input", { placeholder: "Such as: Loading bay" }),
      h("div.stack"),
    ];

    async function test() {
      if (!element.reportValidity()) return;
      fill(output, waiting("Connecting to the camera…"));
      fill(output, probed(await post("streams/test", source.read(), { signal })));
    }

    async function add() {
      await post("streams", { ...source.read(), name: name.value.trim() || undefined });
      close();
      onAdded();
    }

    const actions = h("div.row.end", button("Test connection", test, { output }), submit("Add camera"));
    const element = formOf(add, output, source, field("Name", name), output, actions);
    return element;
  });
}

/** A camera's address and credentials; `url` is its present address, partly hidden. `.read()` leaves out what is empty. */
export function sourceFields(url) {
  const input = (properties) =>
    h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: false, ...properties });
  const placeholder = url ? "Unchanged" : "If it needs one";
  const address = input({ required: !url, inputMode: "url", placeholder: url ?? "rtsp://192.168.1.20:554/stream1" });
  const username = input({ placeholder });
  const password = input({ placeholder, type: "password", autocomplete: "new-password" });
  const removal = url && checkbox("Remove the username and password", { onchange: updateCredentialFields });
  const isRemoved = () => Boolean(removal?.control.checked);
  const read = () => ({
    url: address.value.trim() || undefined,
    username: isRemoved() ? "" : username.value.trim() || undefined,
    password: isRemoved() ? "" : password.value || undefined,
  });

  function updateCredentialFields() {
    const isMoved = address.value.trim() && getOrigin(address.value) !== getOrigin(url);
    const hint = isRemoved() ? "Removed" : isMoved ? "Enter it again, if it has one" : placeholder;
    for (const control of [username, password]) Object.assign(control, { placeholder: hint, disabled: isRemoved() });
  }

  if (url) address.addEventListener("input", updateCredentialFields);
  const hint = url
    ? "Leave it empty to keep it. A different host or port needs the username and password again."
    : "The camera's RTSP address. Its small sub-stream is enough.";
  const credentials = h("div.pair", field("Username", username), field("Password", password));
  return Object.assign(h("div.stack", field("Address", address, hint), credentials, removal), { read });
}

/** The scheme, host and port of an RTSP URL. */
const getOrigin = (url) => url.trim().toLowerCase().split(/[/?#]/, 3).join("/");

function probed({ ok, reason, jpeg, width, height }) {
  if (!ok) return notice("bad", capital(reason));
  if (!jpeg) return notice("good", `Connected. ${capital(reason)}`);
  const src = `data:image/jpeg;base64,${jpeg.replaceAll("-", "+").replaceAll("_", "/")}`;
  return [
    notice("good", `Connected. The picture is ${width} × ${height}.`),
    h("div.screen.large", h("img", { src, alt: "The camera's picture" })),
  ];
}
