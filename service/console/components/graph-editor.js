// Editing a graph's nodes, edges and edge scores, beside a drawing that follows.

import { fill, h } from "../lib/dom.js";
import { button, field, formOf, iconButton, select, submit } from "./controls.js";
import { graphDrawing } from "./graph-drawing.js";

const PRECONDITIONS = [
  ["", "None"],
  ["person", "A person"],
  ["people_together", "People close together"],
  ["lying_person", "A person lying down"],
  ["stopped_vehicle", "A vehicle that has stopped"],
];

/** `onSave` gets the edited graph. `.isDirty()` says whether it differs from `graph`. */
export function graphEditor(graph, onSave, onCancel) {
  const layers = toNodes(graph);
  const [preview, body, output] = [h("div"), h("div.stack"), h("div")];
  const question = h("input", { value: graph.question });
  const lookalikes = h("textarea", { rows: 4, value: graph.lookalikes.join("\n") });
  const motion = h("input", { type: "number", min: 0, max: 1, step: "any", required: true, value: graph.motion });
  const precondition = select(PRECONDITIONS, { value: graph.precondition ?? "" });

  const read = () => ({
    label: graph.label,
    ...fromNodes(layers),
    question: question.value.trim() || null,
    lookalikes: lookalikes.value.split("\n").filter((line) => line.trim()),
    motion: motion.valueAsNumber,
    precondition: precondition.value || null,
  });
  const redraw = () => fill(preview, graphDrawing(read()));

  function draw(focused) {
    fill(body, layers.slice(0, -1).map(section));
    redraw();
    [...body.querySelectorAll("li")]
      .find((row) => row.node === focused)
      ?.querySelector("input")
      .focus();
  }

  function section(layer, depth) {
    const add = () => {
      layer.push({ text: "", leads: new Map([[layers[depth + 1][0], 1]]) });
      draw(layer.at(-1));
    };
    return h(
      "div.stack.tight",
      h("h3", depth ? `Layer ${depth + 1}: what that implies` : "Layer 1: visible cues"),
      h(
        "ul.divided",
        layer.map((node, index) => row(node, depth, index)),
      ),
      h("div", button(depth ? "Add a step" : "Add a cue", add, { shape: "plus" })),
    );
  }

  function row(node, depth, index) {
    const rename = (event) => {
      node.text = event.target.value.trim();
      for (const name of body.querySelectorAll("span, option")) if (name.node === node) name.textContent = node.text;
      redraw();
    };
    const drop = () => {
      layers[depth].splice(index, 1);
      for (const earlier of layers[depth - 1] ?? []) earlier.leads.delete(node);
      draw(layers[depth][0]);
    };
    const name = `layer ${depth + 1}, node ${index + 1}`;
    return h(
      "li.node-row",
      { node },
      h("input", { value: node.text, required: true, "aria-label": `Text of ${name}`, oninput: rename }),
      h(
        "div.row",
        [...node.leads.keys()].map((target) => edge(node, target)),
        linker(node, layers[depth + 1]),
      ),
      layers[depth].length > 1 && iconButton("trash", `Remove ${name}`, drop),
    );
  }

  function edge(node, target) {
    const name = `edge from “${node.text}” to “${target.text}”`;
    const oninput = (event) => {
      node.leads.set(target, event.target.valueAsNumber || 0);
      redraw();
    };
    const drop = () => {
      node.leads.delete(target);
      draw(node);
    };
    const value = Number(node.leads.get(target).toFixed(2));
    const score = h("input", {
      type: "number",
      min: 0,
      max: 1,
      step: "any",
      value,
      oninput,
      "aria-label": `Score of the ${name}`,
    });
    return h(
      "div.chip",
      "→\u00a0",
      h("span", { node: target }, target.text),
      score,
      iconButton("close", `Remove the ${name}`, drop),
    );
  }

  function linker(node, next) {
    const free = next.filter((target) => !node.leads.has(target));
    const onchange = (event) => {
      node.leads.set(event.target.selectedOptions[0].node, 1);
      draw(node);
    };
    const element = select([["", "Link"]], { "aria-label": `Link “${node.text}” to`, onchange });
    element.append(...free.map((target) => h("option", { node: target }, target.text)));
    return free.length > 0 && element;
  }

  draw();
  const untouched = JSON.stringify(read());
  const element = formOf(
    () => onSave(read()),
    output,
    preview,
    body,
    h(
      "div.pair",
      field("Look-alikes", lookalikes, "Harmless sights that resemble the cues, one to a line."),
      h(
        "div.stack",
        field("Review's question", question),
        field("Violent movement", motion, "From 0, none, to 1, a fight."),
        field("Expected objects", precondition, "An alert needs a higher score if the detector does not find them."),
      ),
    ),
    output,
    h("div.row.end", button("Cancel", onCancel), submit("Save graph")),
  );
  return Object.assign(element, { isDirty: () => element.isConnected && JSON.stringify(read()) !== untouched });
}

/** Edges point at node objects while they are edited, so that renaming a node keeps them. */
function toNodes({ layers, edges }) {
  const nodes = layers.map((layer) => layer.map((text) => ({ text, leads: new Map() })));
  const find = (depth, text) => nodes[depth]?.find((node) => node.text === text);
  for (const { source, target, score } of edges) {
    for (const depth of nodes.keys()) {
      if (find(depth + 1, target)) find(depth, source)?.leads.set(find(depth + 1, target), score);
    }
  }
  return nodes;
}

function fromNodes(layers) {
  const edgesOf = ({ text, leads }) =>
    [...leads].map(([target, score]) => ({ source: text, target: target.text, score }));
  return { layers: layers.map((layer) => layer.map(({ text }) => text)), edges: layers.flat().flatMap(edgesOf) };
}
