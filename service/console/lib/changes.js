// Partial updates that never overwrite a concurrent edit unnoticed.

import { ApiError, get, ifMatch, patch, PRECONDITION_FAILED } from "./api.js";

export const isEqual = (left, right) => JSON.stringify(left) === JSON.stringify(right);

/** Returns the fields of `after` whose values differ from those in `before`. */
export const getChanges = (before, after) =>
  Object.fromEntries(Object.entries(after).filter(([name, value]) => !isEqual(before[name], value)));

/**
 * Returns `save(changes)`, which sends a PATCH with the ETag of `resource`, a reply from `address`.
 * After a concurrent edit to other fields it retries. After one to the same fields it rejects with a message that names
 * them, and the next call overwrites them.
 * `secretFields` cannot be compared, so they conflict with any edit. The server merges `nestedFields` key by key.
 * @param {string} address
 * @param {object} resource
 * @param {{ secretFields?: string[], nestedFields?: string[] }} options
 */
export function createPatcher(address, resource, { secretFields = [], nestedFields = [] } = {}) {
  const findConflicts = (before, latest, changes) =>
    Object.entries(changes).flatMap(([name, value]) => {
      if (value === undefined) return [];
      if (nestedFields.includes(name)) return findConflicts(before[name], latest[name], value);
      const isOverwritten = !isEqual(before[name], latest[name]) && !isEqual(value, latest[name]);
      return isOverwritten || secretFields.includes(name) ? [name.replaceAll("_", " ")] : [];
    });

  return async function save(changes) {
    try {
      return (resource = await patch(address, changes, ifMatch(resource)));
    } catch (error) {
      if (error.status !== PRECONDITION_FAILED) throw error;
      const before = resource;
      resource = await get(address);
      if (isEqual(ifMatch(before), ifMatch(resource))) throw error; // A proxy rewrites ETags: a retry would loop.
      const conflicts = findConflicts(before, resource, changes);
      if (!conflicts.length) return save(changes);
      const message = `Another edit was saved while you were editing. Save again to replace: ${conflicts.join(", ")}.`;
      throw new ApiError(PRECONDITION_FAILED, message);
    }
  };
}
