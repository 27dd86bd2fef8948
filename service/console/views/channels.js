import { channelForm, getBaseUrl, KINDS } from "../components/channel-form.js";
import { button, iconButton } from "../components/controls.js";
import { confirmThen } from "../components/dialog.js";
import { badge, heading, readOnly } from "../components/layout.js";
import { empty, notice } from "../components/states.js";
import { get, patch, path, post, remove } from "../lib/api.js";
import { labelsOf, streamChoices } from "../lib/catalogue.js";
import { arrange, fill, h, setText } from "../lib/dom.js";
import { capital, count, moment } from "../lib/format.js";
import { poll } from "../lib/poll.js";

const REFRESH_MS = 3000;

export async function channelsView({ signal }) {
  const text = "Where alerts go when nobody is looking at this page.";
  if (readOnly()) {
    return [
      heading("Notifications", { text }),
      empty("bell", "Not open to a read-only token", "Sign in with the main token to manage channels."),
    ];
  }
  const list = h("div.stack");
  const none = empty(
    "bell",
    "No channels yet",
    "Send alerts to a phone, a chat room, Home Assistant or a program of your own.",
  );
  let cards = new Map();

  async function refresh() {
    const { channels } = await get("channels", {}, signal);
    cards = new Map(channels.map(({ id }) => [id, cards.get(id) ?? channelCard(edit, refresh)]));
    for (const channel of channels) cards.get(channel.id).show(channel);
    arrange(list, cards.size ? [...cards.values()] : [none]);
  }

  async function edit(id) {
    const [channel, streams, labels] = await Promise.all([
      id && get(path`channels/${id}`),
      streamChoices(),
      labelsOf(),
    ]);
    channelForm(channel, { streams, labels: labels.map((label) => [label, label]) }, refresh);
  }

  await refresh();
  poll(refresh, REFRESH_MS, signal);
  const actions = button("Add channel", () => edit(null), { kind: "primary", shape: "plus" });
  return [heading("Notifications", { text, actions }), list];
}

function channelCard(edit, refresh) {
  let channel;
  const [title, summary, trouble, output] = [h("div.row"), h("p.muted"), h("div"), h("div")];
  const address = () => path`channels/${channel.id}`;

  async function test() {
    const { ok, error } = await post(`${address()}/test`);
    await refresh();
    fill(output, ok ? notice("good", "The test was delivered.") : notice("bad", `The test failed: ${error}`));
  }

  function toggleEnabled() {
    const changes = { enabled: !channel.enabled, base_url: channel.base_url ? undefined : getBaseUrl() };
    return patch(address(), changes).then(refresh);
  }

  const formatWaiting = () => count(channel.status.waiting, "waiting alert");
  const toggle = button("", toggleEnabled);
  const acknowledge = button("Acknowledge dropped", () => post(`${address()}/acknowledge`).then(refresh));
  const discard = button("Discard waiting", () =>
    confirmThen(`Discard ${formatWaiting()}?`, "This also cancels the channel’s pending reminders.", "Discard", () =>
      remove(`${address()}/waiting`).then(refresh),
    ),
  );

  function drop() {
    const loss = channel.status.waiting ? ` Its ${formatWaiting()} will be discarded.` : "";
    const text = `“${nameOf(channel)}” will get no more notifications.${loss}`;
    confirmThen("Delete this channel?", text, "Delete", () => remove(address()).then(refresh));
  }

  function show(next) {
    if (JSON.stringify(next) === JSON.stringify(channel)) return;
    // A test's result describes only the settings and the error state at the time of the test.
    if (channel && serializeTestedState(next) !== serializeTestedState(channel)) fill(output);
    channel = next;
    const { delivered, delivered_at, waiting, dropped, dropped_unacknowledged, error, warning } = channel.status;
    const state = !channel.enabled ? ["plain", "Off"] : error ? ["bad", "Failing"] : ["good", "On"];
    const parts = [
      KINDS[channel.kind].name,
      channel.target,
      delivered_at ? `${delivered.toLocaleString()} sent, last at ${moment(delivered_at)}` : "nothing sent yet",
      waiting && `${waiting.toLocaleString()} waiting`,
      dropped && `${count(dropped, "notice")} dropped`,
    ];
    fill(title, h("h2", nameOf(channel)), badge(...state));
    setText(summary, parts.filter(Boolean).join(" · "));
    setText(toggle, channel.enabled ? "Turn off" : "Turn on");
    const problems = [
      channel.enabled && error,
      channel.enabled && warning,
      !channel.enabled && waiting && `${formatWaiting()} will be sent when you turn the channel on.`,
      dropped_unacknowledged && `${count(dropped_unacknowledged, "alert")} could not be delivered.`,
    ].filter(Boolean);
    const paragraphs = problems.map((text) => h("p", capital(text)));
    fill(trouble, problems.length > 0 && notice("warn", paragraphs));
    acknowledge.hidden = !dropped_unacknowledged;
    discard.hidden = !waiting;
  }

  const actions = [
    acknowledge,
    discard,
    button("Send a test", test, { output }),
    button("Edit", () => edit(channel.id)),
    toggle,
    iconButton("trash", "Delete channel", drop),
  ];
  const top = h("div.row", h("div.grow", title, summary), h("div.row", actions));
  return Object.assign(h("section.card.stack.channel", top, trouble, output), { show });
}

const serializeTestedState = (channel) => JSON.stringify({ ...channel, status: channel.status.error });
const nameOf = ({ name, target }) => name ?? target;
