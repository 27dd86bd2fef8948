// Calls to the gateway. Addresses are relative, so the console also works under a proxy's path prefix.

const UNREACHABLE = "Watchword cannot be reached. Check that it is running, and your connection.";

export const PRECONDITION_FAILED = 412;

const etags = new WeakMap();

/** Dispatches "expired" when the gateway no longer accepts the cookie. */
export const auth = new EventTarget();

export class ApiError extends Error {
  /** `fieldErrors` is the `detail` of a 422 reply that lists invalid fields. */
  constructor(status, message, fieldErrors = []) {
    super(message);
    this.status = status;
    this.fieldErrors = fieldErrors;
  }
}

/** A template tag that escapes each value as one path segment. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function withQuery(address, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const search = String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")));
  return search ? `${address}?${search}` : address;
}

export const get = (address, query, signal) => request("GET", withQuery(address, query), undefined, { signal });
export const post = (address, body, options) => request("POST", address, body, options);
export const put = (address, body, options) => request("PUT", address, body, options);
export const patch = (address, body, options) => request("PATCH", address, body, options);
export const remove = (address, options) => request("DELETE", address, undefined, options);

/** Request options that make a write fail with 412 if the resource has changed since `reply` was read. */
export const ifMatch = (reply) => ({ headers: etags.has(reply) ? { "If-Match": etags.get(reply) } : {} });

/** Trades the token for a cookie. A header carries bytes, so the token is sent as UTF-8. */
export function signIn(token) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  return post("session", undefined, { headers: { "Watchword-Token": bytes } });
}

/** For `.catch`: a 404 becomes null. */
export function absent(error) {
  if (error.status === 404) return null;
  throw error;
}

export function form(fields) {
  const data = new FormData();
  for (const [name, value] of Object.entries(fields)) data.append(name, value);
  return data;
}

/** Posts a form and reports the share sent, which `fetch` cannot do. */
export function upload(address, data, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    xhr.open("POST", address);
    xhr.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    xhr.onload = () => resolve(xhr);
    xhr.onerror = () => reject(new ApiError(0, UNREACHABLE));
    xhr.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => xhr.abort());
    xhr.send(data);
  }).then((xhr) => read(xhr.status, (name) => xhr.getResponseHeader(name), xhr.responseText));
}

async function request(method, address, body, { headers = {}, signal } = {}) {
  if (body?.constructor === Object || Array.isArray(body)) {
    [body, headers] = [JSON.stringify(body), { "Content-Type": "application/json", ...headers }];
  }
  const response = await fetch(address, { method, body, headers, signal }).catch((error) => {
    throw error.name === "AbortError" ? error : new ApiError(0, UNREACHABLE);
  });
  const reply = read(response.status, (name) => response.headers.get(name), await response.text());
  if (reply && response.headers.has("ETag")) etags.set(reply, response.headers.get("ETag"));
  return reply;
}

function read(httpStatus, getHeader, text) {
  // Behind a proxy's basic authentication, the gateway sends its challenge with status 403.
  const status = getHeader("WWW-Authenticate") === "Bearer" ? 401 : httpStatus;
  const reply = text && getHeader("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (status < 400) return reply;
  if (status === 401) auth.dispatchEvent(new Event("expired"));
  const message = explain(reply?.detail) ?? `Watchword answered with error ${status}.`;
  throw new ApiError(status, message, Array.isArray(reply?.detail) ? reply.detail : []);
}

/** `detail` is a sentence, or FastAPI's list of invalid fields. */
function explain(detail) {
  if (!Array.isArray(detail)) return detail;
  const sentence = ({ loc, msg }) => {
    if (msg.startsWith("Value error, ")) return msg.slice("Value error, ".length);
    const where = loc.slice(1).map((part) => (Number.isInteger(part) ? part + 1 : part));
    return where.length ? `${where.join(" ")}: ${msg}` : msg;
  };
  return detail.map(sentence).join("\n");
}
