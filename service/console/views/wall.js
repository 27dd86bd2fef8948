// Every stream at a glance. Only the tiles in sight fetch pictures and scores, so the cost does not grow with the wall.

import { addCamera } from "../components/camera-form.js";
import { importCameras, isCameraList } from "../components/camera-import.js";
import { button, searchBox, select } from "../components/controls.js";
import { incidentFeed } from "../components/incident-feed.js";
import { heading, readOnly } from "../components/layout.js";
import { empty } from "../components/states.js";
import { isWatched, needsAttention } from "../components/stream-state.js";
import { tile } from "../components/tile.js";
import { acceptDrops, sendVideos, uploads } from "../components/uploads.js";
import { onEvent } from "../lib/alerts.js";
import { get } from "../lib/api.js";
import { byName, getStreams } from "../lib/catalogue.js";
import { arrange, h, setText } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { coalesce, poll } from "../lib/poll.js";
import { remember } from "../lib/router.js";
import { openUploadDialog } from "../ui/upload-dialog.js";

const [IN_SIGHT_MS, ALL_MS] = [1000, 5000];
const [TILES_A_TURN, OVERDUE_S] = [12, 5];
const SIZES = [
  ["", "Auto"],
  ["small", "Small"],
  ["medium", "Medium"],
  ["large", "Large"],
];
const SHOWS = [
  ["", "All"],
  ["attention", "Needs attention"],
  ["camera", "Cameras"],
  ["upload", "Videos"],
];

export async function wallView({ query, signal }) {
  const grid = h("div.wall");
  const summary = h("span");
  const none = empty("camera", "Nothing to watch yet", "Add a camera, or drop a video anywhere on this page.");
  const unmatched = empty("search", "No stream matches", "Change the search or the filter.");
  const inSight = new Set();
  const sight = new IntersectionObserver(onSight, { rootMargin: "100px" });
  let tiles = new Map();

  async function refreshAll() {
    const { streams } = await get("wall", { last_s: 0 }, signal);
    tiles = new Map(streams.sort(order).map((stream) => [stream.id, tiles.get(stream.id) ?? tile(stream)]));
    for (const stream of streams) tiles.get(stream.id).show(stream);
    setText(summary, summarise(streams));
    layOut();
  }

  /** Redraws the tiles in sight that are overdue, and the `turns` that have waited longest. */
  async function refreshInSight(turns) {
    const longestFirst = [...inSight].sort((a, b) => b.ageS() - a.ageS());
    const due = longestFirst.filter((one, rank) => rank < turns || one.ageS() > OVERDUE_S);
    if (!due.length) return;
    const last_s = Math.max(...due.map((one) => one.wantedS()));
    const { now, streams } = await get("wall", { stream: due.map((one) => one.stream.id), last_s }, signal);
    for (const stream of streams) tiles.get(stream.id)?.advance(stream, now);
  }

  function layOut() {
    const shown = [...tiles.values()].filter(({ stream }) => matches(stream, query));
    grid.className = `wall ${localStorage.getItem("tiles") || fitting(shown.length)}`;
    arrange(grid, shown);
    for (const one of shown) sight.observe(one);
    tools.hidden = tiles.size < 2 && shown.length === tiles.size;
    [none.hidden, unmatched.hidden] = [tiles.size > 0, !tiles.size || shown.length > 0];
  }

  function onSight(entries) {
    for (const { target, isIntersecting } of entries) inSight[isIntersecting ? "add" : "delete"](target);
    refreshInSightSoon();
  }

  const quietly = (refresh, ms) => coalesce(() => refresh().catch(() => {}), ms); // The banner reports an outage.
  const [refreshSoon, refreshInSightSoon] = [quietly(refreshAll, 500), quietly(() => refreshInSight(0), 80)];
  const send = (files, formFields) => {
    const { lists, videos = [] } = Object.groupBy(files, (file) => (isCameraList(file) ? "lists" : "videos"));
    if (lists) importCameras(refreshSoon, lists);
    sendVideos(videos, refreshSoon, formFields);
  };
  const addVideo = async () =>
    openUploadDialog({ cameras: (await getStreams()).filter(({ kind }) => kind === "camera"), onSubmit: send });
  const tools = toolbar(query, layOut, signal);
  const unseen = { acknowledged: false, status: ["suspected", "confirmed"] };
  const [latest] = await Promise.all([incidentFeed(unseen, { kind: "strip", limit: 8, signal }), refreshAll()]);

  poll(() => refreshInSight(TILES_A_TURN), IN_SIGHT_MS, signal);
  poll(refreshAll, ALL_MS, signal);
  onEvent("", refreshSoon, signal);
  signal.addEventListener("abort", () => sight.disconnect());
  if (!readOnly()) acceptDrops(send, signal);
  const actions = [
    button("Add camera", () => addCamera(refreshSoon), { kind: "primary write", shape: "plus" }),
    button("Add video", addVideo, { kind: "write", shape: "upload" }),
    button("Import", () => importCameras(refreshSoon), { kind: "write" }),
  ];
  return [heading("Wall", { text: summary, actions }), uploads, latest, tools, grid, none, unmatched];
}

function toolbar(query, onChange, signal) {
  const set = (name) => (event) => {
    query[name] = event.target.value;
    remember("", query);
    onChange();
  };
  const resize = (event) => {
    localStorage.setItem("tiles", event.target.value);
    onChange();
  };
  return h(
    "div.filters",
    searchBox("Find", { value: query.q, oninput: set("q") }, signal),
    select(SHOWS, { value: query.show, "aria-label": "Show", onchange: set("show") }),
    select(SIZES, { value: localStorage.getItem("tiles"), "aria-label": "Tile size", onchange: resize }),
  );
}

const fitting = (tiles) => (tiles <= 2 ? "large" : tiles <= 12 ? "medium" : "small");

/** Cameras by name, then videos, newest first. */
function order(a, b) {
  if (a.kind !== b.kind) return a.kind === "camera" ? -1 : 1;
  return a.kind === "camera" ? byName(a.name, b.name) : Date.parse(b.created_at) - Date.parse(a.created_at);
}

const troubled = (stream) => needsAttention(stream) || stream.open_labels.length > 0;

function matches(stream, { q = "", show }) {
  const chosen = !show || (show === "attention" ? troubled(stream) : stream.kind === show);
  return chosen && stream.name.toLowerCase().includes(q.trim().toLowerCase());
}

function summarise(streams) {
  const cameras = streams.filter(({ kind }) => kind === "camera");
  const [videos, trouble] = [streams.length - cameras.length, streams.filter(troubled).length];
  const parts = [
    cameras.length && `${cameras.filter(isWatched).length} of ${count(cameras.length, "camera")} live`,
    videos && count(videos, "video"),
    trouble && count(trouble, "needs attention", "need attention"),
  ];
  return parts.filter(Boolean).join(" · ");
}
