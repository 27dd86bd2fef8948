// @ts-check
// Approximations of the gateway's comparison keys.

const GENERIC_GEOMETRY_WORDS = new Set(["the", "area", "zone", "region", "line"]);

/**
 * Ignores letter case, spacing and Unicode normalization form.
 * @param {string} phrase
 */
export const normalizePhrase = (phrase) => phrase.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

/**
 * Makes "the gate line", "Gate" and "gate_line" equal.
 * @param {string} name
 */
export const normalizeGeometryName = (name) =>
  normalizePhrase(name)
    .split(/[ _-]/)
    .filter((word) => word && !GENERIC_GEOMETRY_WORDS.has(word))
    .join(" ");
