// Shades the lines that took much of a job's computing, in the editor's margin.

import { type Extension, RangeSet, StateEffect, StateField } from "@codemirror/state";
import { EditorView, GutterMarker, gutter } from "@codemirror/view";
import { createElement } from "../dom.ts";

/** A line's share of the computing, and words for that. `position` is that of the line's start. */
export interface Heat {
  position: number;
  share: number;
  message: string;
}

/** The text on the darkest shade must still be readable. */
const MIN_SHADE_PERCENT = 12;
const MAX_SHADE_PERCENT = 45;

class HeatMarker extends GutterMarker {
  constructor(private readonly heat: Heat) {
    super();
  }

  override toDOM(): HTMLElement {
    const { share, message } = this.heat;
    const marker = createElement("div", "cm-heat", `${Math.round(100 * share)}%`);
    const shade = MIN_SHADE_PERCENT + (MAX_SHADE_PERCENT - MIN_SHADE_PERCENT) * Math.sqrt(share);
    marker.style.background = `color-mix(in srgb, var(--accent) ${shade}%, transparent)`;
    marker.title = message;
    return marker;
  }
}

export const setHeat = StateEffect.define<Heat[]>();

const markers = StateField.define<RangeSet<GutterMarker>>({
  create: () => RangeSet.empty,
  update(earlier, transaction) {
    for (const effect of transaction.effects) {
      if (!effect.is(setHeat)) continue;
      const ranges = effect.value.map((heat) => new HeatMarker(heat).range(heat.position));
      return RangeSet.of(ranges, true);
    }
    return earlier.map(transaction.changes);
  },
});

export const heatGutter: Extension = [
  markers,
  gutter({ markers: (view) => view.state.field(markers) }),
  EditorView.theme({ ".cm-heat": { padding: "0 0.3em", color: "var(--text)", textAlign: "right" } }),
];
