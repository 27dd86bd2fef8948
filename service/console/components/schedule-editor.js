import { fill, h } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { button, field, iconButton, segments } from "./controls.js";

const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const nights = () => ({ days: [...DAYS], start: "18:00", end: "07:00" });

/** Edits `rules.schedule` in place. */
export function scheduleEditor(rules) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const schedule = rules.schedule ?? { timezone: timeZone, periods: [nights()] };
  const body = h("div.stack");

  function draw() {
    if (!rules.schedule) return fill(body);
    const oninput = (event) => (schedule.timezone = event.target.value.trim());
    const zone = h("input", { value: schedule.timezone, list: "time-zones", required: true, oninput });
    const add = () => {
      schedule.periods.push(nights());
      draw();
    };
    fill(
      body,
      field("Time zone", zone, "Times follow its daylight-saving changes."),
      h(
        "datalist",
        { id: "time-zones" },
        Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })),
      ),
      schedule.periods.map(row),
      h("div", button("Add period", add, { kind: "write", shape: "plus" })),
    );
  }

  function row(period, index) {
    const drop = () => {
      schedule.periods.splice(index, 1);
      draw();
    };
    const remover = schedule.periods.length > 1 && iconButton("trash", `Remove period ${index + 1}`, drop);
    return h(
      "div.period",
      { role: "group", "aria-label": `Period ${index + 1}` },
      days(period),
      times(period),
      remover,
    );
  }

  const choose = (scheduled) => {
    rules.schedule = scheduled ? schedule : null;
    draw();
  };
  draw();
  const options = [
    [false, "Always"],
    [true, "On a schedule"],
  ];
  return h("div.stack", segments("When to alert", options, Boolean(rules.schedule), choose), body);
}

function days(period) {
  const toggle = (day) => (event) => {
    period.days = DAYS.filter((other) => period.days.includes(other) !== (other === day));
    event.currentTarget.ariaPressed = period.days.includes(day);
  };
  const toggler = (day) =>
    h("button", { type: "button", "aria-pressed": period.days.includes(day), onclick: toggle(day) }, capital(day));
  return h("div.segments", DAYS.map(toggler));
}

function times(period) {
  const note = h("small");
  const explain = () => {
    const [start, end] = [period.start.slice(0, 5), period.end.slice(0, 5)];
    note.textContent = start === end ? "24 hours" : end < start ? "the next day" : "";
  };
  const input = (key, name) => {
    const oninput = (event) => {
      period[key] = event.target.value;
      explain();
    };
    return h("input", { type: "time", value: period[key].slice(0, 5), required: true, "aria-label": name, oninput });
  };
  explain();
  return h("div.row", input("start", "From"), "to", input("end", "Until"), note);
}
