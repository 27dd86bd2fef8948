import { get, ifMatch, PRECONDITION_FAILED, put, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, download, fileButton } from "./controls.js";
import { confirmThen } from "./dialog.js";
import { card } from "./layout.js";
import { toast } from "./toasts.js";

export function profile(onChange) {
  async function uploadProfile([file]) {
    const summary = await get("profile/summary");
    const headers = { ...ifMatch(summary).headers, "Content-Type": "application/octet-stream" };
    const sentences = [
      `${file.name} will replace what has been learned, and the shared and per-camera definitions that it has.`,
      describeEdits(summary, "Its graphs override them. They stay in History, and Forget restores them."),
    ];
    confirmThen("Use this profile?", sentences.join(" "), "Replace", async () => {
      const { overridden_graphs, unmatched_cameras } = await put("profile", file, { headers }).catch(explainConflict);
      toast("good", "The profile is in force.");
      if (overridden_graphs.length) toast("warn", `It overrides your edits of: ${overridden_graphs.join(", ")}.`);
      if (unmatched_cameras.length) toast("warn", `Lists with no matching camera: ${unmatched_cameras.join(", ")}.`);
      onChange();
    });
  }

  async function forgetProfile() {
    const summary = await get("profile/summary");
    const sentences = [
      "Definitions and feedback stay. Download the profile first to be able to go back.",
      describeEdits(summary, "They stay, without the learned scores. An edit made here replaces the profile's."),
    ];
    confirmThen("Forget what was learned?", sentences.join(" "), "Forget", async () => {
      await remove("profile", ifMatch(summary)).catch(explainConflict);
      toast("good", "What was learned is no longer used.");
      onChange();
    });
  }

  const text =
    "One file with the definitions, the graphs and all that was learned. Keep it, or take it to another site.";
  const actions = [
    download("Download", "profile"),
    fileButton("Upload", uploadProfile),
    button("Forget", forgetProfile, { kind: "danger write" }),
  ];
  return card("Profile", text, h("div.row", actions));
}

const describeEdits = ({ edited_graphs }, outcome) =>
  edited_graphs.length ? `Edited graphs: ${edited_graphs.join(", ")}. ${outcome}` : "";

function explainConflict(error) {
  if (error.status !== PRECONDITION_FAILED) throw error;
  throw new Error("The definitions, a graph or the profile changed after this dialog opened. Cancel, and start again.");
}
