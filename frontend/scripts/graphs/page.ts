// Keeps all the graphs of a page up to date. They cover the same period, and so are zoomed together.

import { Graph, type Period } from "./graph.ts";

const graphs = new Map<HTMLElement, Graph>();
let zoom: Period | undefined;

export function enhanceGraphs(): void {
  drawGraphs();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawGraphs);
}

/** A live update may add, change or remove graphs, so this is called after each. */
export function drawGraphs(): void {
  for (const [container, graph] of graphs) {
    if (container.isConnected) continue;
    graph.destroy();
    graphs.delete(container);
  }

  for (const container of document.querySelectorAll<HTMLElement>(".graph-plot")) {
    const graph = graphs.get(container) ?? new Graph(container, setZoom);
    graphs.set(container, graph);
    graph.update(zoom);
  }
}

function setZoom(period?: Period): void {
  zoom = period;
  drawGraphs();
}
