// What is normal and what is not: the shared lists, or one stream's own.

import { button, formOf, select } from "../components/controls.js";
import { card, guarded, heading } from "../components/layout.js";
import { differences, listsEditor } from "../components/lists-editor.js";
import { savebar } from "../components/savebar.js";
import { notice } from "../components/states.js";
import { suggestions } from "../components/suggestions.js";
import { toast } from "../components/toasts.js";
import { trial } from "../components/trial.js";
import { versions } from "../components/versions.js";
import { onEvent } from "../lib/alerts.js";
import { get, ifMatch, path, PRECONDITION_FAILED, put, remove } from "../lib/api.js";
import { definitionsAddress, getDefinitionsHistory, getStreams, withOwnLists } from "../lib/catalogue.js";
import { fill, h } from "../lib/dom.js";
import { go, guard } from "../lib/router.js";
import { ConditionsDraft } from "../ui/conditions-draft.js";
import { EntryConditions } from "../ui/entry-conditions.js";
import { mountComponent } from "../ui/html.js";

export async function definitionsView({ id, signal }) {
  const address = definitionsAddress(id);
  const fetchAll = () => Promise.all([get(address, {}, signal), getDefinitionsHistory(id, signal)]);
  let [[saved, { history }], allStreams] = await Promise.all([fetchAll(), getStreams()]);
  const streams = allStreams.map((stream) => [stream.id, stream.name]);
  const unreached = id ? [] : await withOwnLists(streams);
  const [scope, past, summary, output] = [h("div"), h("div"), h("div.changes.grow"), h("div")];
  const draft = new ConditionsDraft(id, signal);
  const editor = listsEditor(saved, onEdit, renderConditions);
  const readDraft = () => draft.buildDefinitions(editor.read());
  const attempts = trial(readDraft, id, new Map(streams), signal);
  const bar = savebar(
    summary,
    output,
    button("Discard", () => adopt(saved)),
  );
  const isDirty = () => differences(saved, readDraft()).length > 0;

  function renderConditions(entry, side, container) {
    const usesSharedLists = (stream) => !unreached.some(([streamId]) => streamId === stream.id);
    const affected = allStreams.filter((stream) => (id ? stream.id === id : usesSharedLists(stream)));
    mountComponent(EntryConditions, { entry, side, draft, streams: affected, onShapeSaved }, container);
  }

  async function onShapeSaved() {
    allStreams = await getStreams();
    draft.requestPreview(editor.read());
  }

  function showDraft() {
    fill(summary, differences(saved, readDraft()));
    bar.hidden = !isDirty();
    attempts.clear();
    editor.updateDetails();
  }

  function onEdit() {
    showDraft();
    draft.requestPreview(editor.read());
  }

  function adopt(lists) {
    draft.load(lists);
    editor.write(lists);
    fill(output);
    showDraft();
  }

  const useSharedLists = () => remove(address, ifMatch(saved)).finally(refresh);

  function draw() {
    fill(past, versions(history, saved.version, save));
    fill(scope, id ? ownership(saved.own, useSharedLists) : exceptions(unreached));
  }

  /** A draft outlives somebody else's save, with a warning; the bar then shows how it differs from theirs. */
  async function refresh() {
    const [latest, older] = await fetchAll();
    if (latest.version === saved.version) return;
    const clash = isDirty() && differences(latest, readDraft()).length > 0;
    [saved, history] = [latest, older.history];
    draw();
    if (!clash) return adopt(saved);
    showDraft();
    fill(
      output,
      notice(
        "warn",
        `Version ${saved.version} was saved while you were editing. Saving now replaces it, as shown below.`,
      ),
    );
  }

  async function save(lists) {
    const { version, warnings } = await put(address, lists, ifMatch(saved));
    await refresh();
    if (version === saved.version) saved.warnings = warnings; // An event can trigger a refresh before all are known.
    toast("good", `Version ${version} is in force.`);
  }

  function onSaveError(error) {
    if (error.status === PRECONDITION_FAILED) return refresh();
    const isConditionError = ({ loc }) => loc[1] === "conditions" && loc.length > 2;
    if (!error.fieldErrors?.some(isConditionError)) throw error;
    draft.setErrors(error.fieldErrors);
    const entries = new Set(error.fieldErrors.filter(isConditionError).map(({ loc }) => `“${loc[2]}”`));
    throw new Error(`Correct the conditions of ${[...entries].join(", ")}.`);
  }

  const saveDraft = () => save(readDraft()).then(() => adopt(saved), onSaveError);

  function use(lists, replace) {
    adopt(replace ? lists : merged(readDraft(), lists));
    onEdit();
  }

  const onchange = (event) => {
    go(event.target.value ? path`definitions/${event.target.value}` : "definitions");
    event.target.value = id ?? "";
  };
  const actions = select([["", "Shared by all streams"], ...streams], {
    value: id,
    "aria-label": "Whose definitions",
    onchange,
  });
  draft.addEventListener("edit", onEdit);
  draft.addEventListener("update", editor.updateDetails);
  draw();
  adopt(saved);
  guard(isDirty);
  onEvent("definitions.", () => refresh().catch(() => {}), signal); // A missed change is caught when saving.
  return [
    heading("Definitions", { text: "Say in plain words what is normal and what is not.", actions }),
    scope,
    formOf(
      saveDraft,
      output,
      guarded(editor),
      h("div.pair.wide.top", suggestions(use, id, signal), h("div.stack", attempts, card("History", null, past))),
      bar,
    ),
  ];
}

function ownership(own, onShare) {
  if (!own) return notice("info", "This stream follows the shared lists. Saving here gives it lists of its own.");
  const share = button("Use the shared lists", onShare, { kind: "write" });
  return notice(
    "info",
    h("div.row", h("span.grow", "This stream has lists of its own, in place of the shared ones."), share),
  );
}

function exceptions(streams) {
  const link = ([id, name], index) => [index > 0 && ", ", h("a", { href: path`#/definitions/${id}` }, name)];
  const lead = "These lists do not apply to streams that have their own: ";
  return streams.length > 0 && notice("info", h("div.capped", lead, streams.map(link)));
}

/** A new entry that is already on the other side moves over. */
function merged(lists, added) {
  const side = (name) => [
    ...lists[name].filter((text) => ![...added.abnormal, ...added.normal].includes(text)),
    ...added[name],
  ];
  // An existing entry keeps its conditions, which may have been edited, unless it moves to the other side.
  const isKept = (text) => ["abnormal", "normal"].some((name) => lists[name].includes(text) && side(name).includes(text));
  const kept = Object.entries(lists.conditions).filter(([text]) => isKept(text));
  const conditions = { ...added.conditions, ...Object.fromEntries(kept) };
  return { abnormal: side("abnormal"), normal: side("normal"), conditions };
}
