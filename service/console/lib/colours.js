// One colour for each class, the same in every view.

const GOLDEN_ANGLE = 137.5;
const colours = new Map();

export function colourOf(label) {
  if (!colours.has(label)) colours.set(label, `oklch(0.7 0.16 ${(30 + colours.size * GOLDEN_ANGLE) % 360})`);
  return colours.get(label);
}
