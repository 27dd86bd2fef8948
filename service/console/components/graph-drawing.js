// A class's graph: cues on the left, the class on the right, and each edge as thick as its score.

import { colourOf } from "../lib/colours.js";
import { fill, h, svg } from "../lib/dom.js";
import { percent } from "../lib/format.js";

/** With `before`, its nodes and edges that `graph` has lost are drawn struck out. */
export function graphDrawing(graph, before = graph) {
  const layers = graph.layers.map((layer, depth) => [...new Set([...(before.layers[depth] ?? []), ...layer])]);
  const same = (a) => (b) => a.source === b.source && a.target === b.target;
  const lost = before.edges.filter((edge) => !graph.edges.some(same(edge)));
  const edges = [...lost.map((edge) => ({ ...edge, lost: true })), ...graph.edges];
  const used = new Set(graph.edges.flatMap(({ source, target }) => [source, target]));
  const nodes = layers.map((layer) => new Map(layer.map((text) => [text, node(text)])));
  const wires = svg("svg", { "aria-hidden": true });

  function node(text) {
    const leads = graph.edges.filter(({ source }) => source === text);
    const title = leads.map(({ target, score }) => `→ ${target} (${percent(score)})`).join("\n");
    const [onpointerenter, onpointerleave] = [() => wire(text), () => wire()];
    return used.has(text)
      ? h("li.node", { title, onpointerenter, onpointerleave }, text)
      : h("li.node.pruned", { title: "Pruned" }, h("del", text));
  }

  function wire(chosen) {
    const curves = edges.flatMap((edge) =>
      nodes.slice(1).map((next, depth) => {
        const [from, to] = [nodes[depth].get(edge.source), next.get(edge.target)];
        const faint = chosen && edge.source !== chosen && edge.target !== chosen;
        return from && to && curve(from, to, edge, faint);
      }),
    );
    fill(wires, curves);
  }

  const columns = nodes.map((layer, depth) => h("ul", { "aria-label": `Layer ${depth + 1}` }, [...layer.values()]));
  const drawing = h("div.graph", { "--colour": colourOf(graph.label), "--layers": layers.length }, wires, columns);
  new ResizeObserver(() => wire()).observe(drawing);
  return h("div.scrolls", { tabIndex: 0, role: "figure", "aria-label": `Graph of ${graph.label}` }, drawing);
}

function curve(from, to, { score, lost }, faint) {
  const [x1, y1] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
  const [x2, y2] = [to.offsetLeft, to.offsetTop + to.offsetHeight / 2];
  const middle = (x1 + x2) / 2;
  return svg(lost ? "path.pruned" : "path", {
    d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`,
    "stroke-width": lost ? 1 : 0.8 + 2 * score,
    opacity: faint ? 0.1 : 0.5 + 0.35 * score,
  });
}
