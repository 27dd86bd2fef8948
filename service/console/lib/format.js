// Times and numbers as people read them, in the browser's language and time zone.

const clock = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });

export const percent = (share) => `${Math.round(share * 100)}%`;

export const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString()} ${number === 1 ? noun : plural}`;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const timeOfDay = (when) => clock.format(new Date(when));

/** The time alone for today, else with its date. */
export function moment(when) {
  const date = new Date(when);
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

/** A position in a video: 0:07, or 1:02:03. */
export function position(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const pad = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(whole % 60)}`;
}

export function duration(seconds) {
  if (seconds < 10) return `${Number(seconds.toFixed(1))}\u00a0s`;
  if (seconds < 90) return `${Math.round(seconds)}\u00a0s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)}\u00a0min`;
  return `${Number((seconds / 3600).toFixed(1))}\u00a0h`;
}

export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${Number((size / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB"][power]}`;
}
