// Adding or changing one notification channel. Its address and password are written, never read back.

import { path, post } from "../lib/api.js";
import { createPatcher, getChanges } from "../lib/changes.js";
import { fill, h } from "../lib/dom.js";
import { button, checkbox, field, formOf, select, submit } from "./controls.js";
import { dialog } from "./dialog.js";
import { notice } from "./states.js";

export const KINDS = {
  apprise: {
    name: "Chat, mail or push",
    example: "ntfys://ntfy.example.org/cameras",
    hint: "An Apprise URL, such as ntfys://…, tgram://…, slack://… or mailtos://….",
  },
  webhook: { name: "Webhook", example: "https://example.org/hook", hint: "Gets signed JSON, with retries." },
  mqtt: { name: "MQTT", example: "mqtt://192.168.1.10:1883", hint: "Home Assistant finds each camera by itself." },
  heartbeat: {
    name: "Heartbeat",
    example: "https://example.org/ping",
    hint: "Called at intervals, so that a monitor notices when Watchword stops.",
  },
};

const SUBJECTS = {
  opened: "An incident opens",
  confirmed: "Review confirms it",
  dismissed: "Review dismisses it",
  closed: "It ends",
  offline: "A camera goes offline",
  health: "A camera is covered, frozen or turned",
};

const FRESH = {
  subjects: ["opened", "confirmed", "offline", "health"],
  streams: [],
  labels: [],
  min_score: 0,
  attach_snapshot: true,
  topic: "watchword",
  discovery_topic: "homeassistant",
  interval_s: 60,
};

const SECRET_FIELDS = ["url", "username", "password"];

/** Unlike the gateway, the browser knows a proxy's scheme and path prefix. */
export const getBaseUrl = () => new URL(".", location.href).href.replace(/\/$/, "");

/** `channel` is null for a new one. `choices` has the `streams` and `labels` to filter by, as [value, text] pairs. */
export function channelForm(channel, choices, onSaved) {
  dialog(channel ? "Edit channel" : "Add a channel", (close) => {
    const [fields, output] = [h("div.stack"), h("div")];
    const draw = () => fill(fields, address(kind.value, channel), options(kind.value, channel ?? FRESH, choices));
    const saveChanges =
      channel && createPatcher(path`channels/${channel.id}`, channel, { secretFields: SECRET_FIELDS });
    const kinds = Object.entries(KINDS).map(([value, { name }]) => [value, name]);
    const kind = select(kinds, { value: channel?.kind, disabled: Boolean(channel), onchange: draw });

    async function save() {
      const body = read(element);
      const saved = await (channel
        ? saveChanges(getChanges({ ...initialValues, base_url: channel.base_url ?? undefined }, body))
        : post("channels", { ...body, kind: kind.value }));
      close();
      onSaved();
      if (saved.secret) showSecret(saved.secret);
    }

    const name = field("Name", h("input", { name: "name", value: channel?.name, placeholder: "Optional" }));
    const actions = h("div.row.end", button("Cancel", close), submit("Save"));
    const element = formOf(save, output, h("div.pair", field("Kind", kind), name), fields, output, actions);
    draw();
    const initialValues = read(element);
    return element;
  });
}

function address(kind, channel) {
  const input = (name, properties) => h("input", { name, autocomplete: "off", spellcheck: false, ...properties });
  const placeholder = channel ? "Unchanged" : KINDS[kind].example;
  const url = input("url", { required: !channel, placeholder, oninput: updateCredentialFields });
  const credentials = [input("username"), input("password", { type: "password", autocomplete: "new-password" })];
  const removal = checkbox("Remove the stored username and password", { name: "remove_credentials" });

  function updateCredentialFields() {
    const storedText = url.value ? "Enter again" : "Unchanged";
    for (const control of credentials) control.placeholder = channel?.has_credentials ? storedText : "Optional";
    removal.hidden = !(channel?.has_credentials && url.value);
  }

  updateCredentialFields();
  return [
    field("Address", url, KINDS[kind].hint),
    kind !== "apprise" && [
      h("div.pair", field("Username", credentials[0]), field("Password", credentials[1])),
      removal,
      h(
        "details",
        h("summary", "Private certificate authority"),
        field(
          "CA certificate",
          h("textarea", { name: "ca_certificate", value: channel?.ca_certificate, rows: 4, spellcheck: false }),
          "PEM text. It is trusted instead of the public authorities.",
        ),
      ),
    ],
  ];
}

function options(kind, channel, choices) {
  const number = (name, value, properties) => h("input", { type: "number", name, value, step: "any", ...properties });
  if (kind === "heartbeat") {
    return field("Seconds between calls", number("interval_s", channel.interval_s, { min: 1, required: true }));
  }
  return [
    kind === "mqtt" &&
      h(
        "div.pair",
        field("Topic", h("input", { name: "topic", value: channel.topic, required: true })),
        field(
          "Discovery topic",
          h("input", { name: "discovery_topic", value: channel.discovery_topic, placeholder: "Off" }),
        ),
      ),
    boxes("Notify when", "subjects", Object.entries(SUBJECTS), channel.subjects),
    h(
      "details",
      h("summary", "Filters and reminders"),
      h(
        "div.stack",
        h(
          "div.pair",
          field("Lowest score, %", number("min_score", Math.round(channel.min_score * 100), { min: 0, max: 100 })),
          field(
            "Remind every, seconds",
            number("repeat_s", channel.repeat_s, { min: 1, placeholder: "Never" }),
            "Until someone acknowledges.",
          ),
        ),
        kind !== "webhook" &&
          checkbox("Attach the picture", { name: "attach_snapshot", checked: channel.attach_snapshot }),
        field(
          "Base URL of links",
          h("input", { type: "url", name: "base_url", value: channel.base_url ?? getBaseUrl() }),
          "Where recipients reach Watchword. WATCHWORD_PUBLIC_URL overrides it.",
        ),
        boxes("Only these streams (none ticked means all)", "streams", choices.streams, channel.streams),
        boxes("Only these classes (none ticked means all)", "labels", choices.labels, channel.labels),
      ),
    ),
  ];
}

/** A chosen value stays on offer even if its stream or class is gone, so that saving never widens a filter. */
function boxes(legend, name, pairs, chosen) {
  const offered = new Map(pairs);
  for (const value of chosen) if (!offered.has(value)) offered.set(value, value);
  const box = ([value, text]) => checkbox(text, { name, value, checked: chosen.includes(value) });
  return offered.size > 0 && h("fieldset", h("legend", legend), h("div.boxes", [...offered].map(box)));
}

function read(element) {
  const data = new FormData(element);
  const optional = (name) => data.get(name) || undefined;
  const clearsCredentials = data.has("remove_credentials") && data.get("url");
  const readCredential = (name) => data.get(name) || (clearsCredentials ? "" : undefined);
  const readers = {
    name: (name) => data.get(name).trim() || null,
    url: optional,
    username: readCredential,
    password: readCredential,
    ca_certificate: (name) => data.get(name).trim() || null,
    base_url: (name) => data.get(name).trim() || getBaseUrl(),
    topic: optional,
    discovery_topic: (name) => data.get(name).trim() || null,
    subjects: (name) => data.getAll(name),
    streams: (name) => data.getAll(name),
    labels: (name) => data.getAll(name),
    min_score: (name) => data.get(name) / 100,
    repeat_s: (name) => Number(data.get(name)) || null,
    interval_s: (name) => Number(data.get(name)),
    attach_snapshot: (name) => data.has(name),
  };
  const present = Object.entries(readers).filter(([name]) => element.elements.namedItem(name));
  return Object.fromEntries(present.map(([name, reader]) => [name, reader(name)]));
}

function showSecret(secret) {
  dialog("Signing secret", (close) => [
    notice("warn", "Copy it now: it is shown only this once. Your receiver checks each request's signature with it."),
    field("Secret", h("input", { value: secret, readOnly: true, onfocus: (event) => event.target.select() })),
    h("div.row.end", button("Done", close, { kind: "primary" })),
  ]);
}
