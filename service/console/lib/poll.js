export function sleep(ms, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal?.addEventListener("abort", wake);
  });
}

/** Runs `step` until `signal` aborts: never two at once, and not while the tab is hidden. */
export async function poll(step, intervalMs, signal, onError = () => {}) {
  while (!signal.aborted) {
    if (document.hidden) await shown(signal);
    try {
      await step();
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
    await sleep(intervalMs, signal);
  }
}

const shown = (signal) =>
  new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));

/** Runs `action` once, `ms` after the first of any number of calls. */
export function coalesce(action, ms) {
  let timer = null;
  return () => {
    timer ??= setTimeout(() => {
      timer = null;
      action();
    }, ms);
  };
}
