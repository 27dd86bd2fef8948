import { svg } from "../lib/dom.js";

// Strokes on a 24 by 24 grid.
const SHAPES = {
  wall: "M4 5h7v6H4zM13 5h7v6h-7zM4 13h7v6H4zM13 13h7v6h-7z",
  alert: "M12 4 21 19H3zM12 10v4M12 16.5v.1",
  words: "M4 6h16M4 12h16M4 18h10",
  graph: "M3 4h5v4H3zM3 16h5v4H3zM16 10h5v4h-5zM8 6c5 0 3 6 8 6M8 18c5 0 3-6 8-6",
  bell: "M5 17h14l-2-3v-4a5 5 0 0 0-10 0v4zM10 20h4",
  camera: "M3 7h12v10H3zM15 11l6-3v8l-6-3",
  film: "M4 5h16v14H4zM10 9l5 3-5 3z",
  upload: "M12 16V5M7 10l5-5 5 5M5 19h14",
  download: "M12 5v11M7 11l5 5 5-5M5 19h14",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6 6 18",
  check: "M5 13l4 4L19 7",
  back: "M14 6l-6 6 6 6",
  swap: "M4 8h15l-4-4M20 16H5l4 4",
  undo: "M8 5 4 9l4 4M4 9h10a5 5 0 0 1 0 10h-4",
  pause: "M9 6v12M15 6v12",
  play: "M8 5l11 7-11 7z",
  keep: "M7 4h10v16l-5-4-5 4z",
  trash: "M5 7h14M10 4h4M7 7l1 13h8l1-13",
  search: "M4 10a6 6 0 1 0 12 0 6 6 0 1 0-12 0M15 15l5 5",
  exit: "M10 5H5v14h5M10 12h10M16 8l4 4-4 4",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: SHAPES[name] }));
