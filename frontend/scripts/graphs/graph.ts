// Draws one graph over time with uPlot, from the data that the server has put in the page.

import uPlot from "uplot";
import { createButton, createElement, findElement } from "../dom.ts";
import { formatTime } from "../times.ts";
import { formatValue, type Unit } from "./units.ts";

const HEIGHT_PX = 130;
const AXIS_FONT = "12px system-ui, sans-serif";
/** A shorter drag is taken for a click. */
const MIN_DRAG_PX = 5;
const DAY_MS = 24 * 3600 * 1000;
const TICK_FORMATS = {
  seconds: new Intl.DateTimeFormat(undefined, { timeStyle: "medium" }),
  minutes: new Intl.DateTimeFormat(undefined, { timeStyle: "short" }),
  days: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" }),
};

/** All times are in milliseconds since 1970. */
export interface Period {
  start: number;
  end: number;
}

/** This mirrors `PlotData` on the server. */
interface PlotData {
  unit: Unit;
  period: Period;
  min_top: number;
  times: number[];
  series: { name: string; values: (number | null)[] }[];
  jobs: Period[];
}

export class Graph {
  private data: PlotData;
  private zoom?: Period;
  private readonly plot: uPlot;
  private readonly tooltip = createElement("div", "graph-tooltip");
  private readonly resetButton: HTMLButtonElement;
  private readonly resizeObserver: ResizeObserver;

  /** `onZoom` is called with the period that the user has dragged over, or with none to zoom out. */
  constructor(
    private readonly container: HTMLElement,
    private readonly onZoom: (period?: Period) => void,
  ) {
    this.data = this.readData();
    this.resetButton = createButton("Reset zoom", () => onZoom(), "graph-reset");
    this.tooltip.hidden = true;

    this.plot = new uPlot(this.options(), this.columns(), container);
    this.plot.root.role = "img";
    this.plot.root.ariaLabel = container.dataset.label ?? "";
    this.plot.over.append(this.tooltip);
    this.plot.over.addEventListener("dblclick", () => onZoom());
    container.append(this.resetButton);

    this.resizeObserver = new ResizeObserver(() => this.plot.setSize(this.size()));
    this.resizeObserver.observe(container);
  }

  /** Draws the page's latest data. It shows the period `zoom`, or else all of it. */
  update(zoom?: Period): void {
    this.data = this.readData();
    this.zoom = zoom;
    this.resetButton.hidden = !zoom;
    this.plot.setData(this.columns());
  }

  destroy(): void {
    this.resizeObserver.disconnect();
    this.plot.destroy();
  }

  /** The data is on the container's parent, since live updates leave the container itself alone. */
  private readData(): PlotData {
    return JSON.parse(this.container.parentElement?.dataset.plot ?? "");
  }

  private columns(): uPlot.AlignedData {
    return [this.data.times, ...this.data.series.map(({ values }) => values)];
  }

  private size(): { width: number; height: number } {
    return { width: this.container.clientWidth, height: HEIGHT_PX };
  }

  private shownPeriod(): Period {
    return this.zoom ?? this.data.period;
  }

  /** A canvas cannot use the style sheet's variables, so each colour is read from an element that has it. */
  private colourOf(selector: string): () => string {
    const card = this.container.closest(".graph") ?? document;
    return () => getComputedStyle(card.querySelector(selector) ?? this.container).color;
  }

  private options(): uPlot.Options {
    const lines = this.data.series.map(
      ({ name }, index): uPlot.Series => ({
        label: name,
        stroke: this.colourOf(`.series-${index + 1}`),
        width: 1.5,
        dash: index > 0 ? [4, 3] : [],
        points: { show: false, size: 3, filter: isolatedPoints },
      }),
    );
    return {
      ...this.size(),
      ms: 1,
      padding: [8, 16, 0, 0],
      legend: { show: false },
      series: [{}, ...lines],
      axes: this.axes(),
      scales: {
        x: { range: () => [this.shownPeriod().start, this.shownPeriod().end] },
        y: { range: (_plot, _min, max) => [0, Math.max(max ?? 0, this.data.min_top)] },
      },
      cursor: { y: false, drag: { x: true, y: false, setScale: false } },
      hooks: {
        setCursor: [() => this.drawTooltip()],
        setSelect: [() => this.zoomToSelection()],
        draw: [() => this.drawJobs()],
      },
    };
  }

  private axes(): uPlot.Axis[] {
    const style = () => getComputedStyle(this.container);
    const common = {
      font: AXIS_FONT,
      stroke: () => style().color,
      ticks: { show: false },
      grid: { stroke: () => style().borderColor, width: 1 },
    };
    const time: uPlot.Axis = {
      ...common,
      size: 24,
      space: 85,
      values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => formatTick(tick, step)),
    };
    const value: uPlot.Axis = {
      ...common,
      size: 84,
      splits: (_plot, _axis, _min, max) => [0, max / 2, max],
      values: (_plot, ticks) => ticks.map((tick) => formatValue(tick, this.data.unit)),
    };
    return [time, value];
  }

  private drawTooltip(): void {
    const { idx: index, left = -1 } = this.plot.cursor;
    const time = this.data.times[index ?? -1];
    this.tooltip.hidden = left < 0 || time === undefined;
    if (time === undefined) return;

    const readings = this.data.series.map(({ name, values }, position) => {
      const value = values[index ?? -1] ?? null;
      const text = value === null ? "no reading" : formatValue(value, this.data.unit);
      return createElement("div", `series-${position + 1} tinted`, `${name} ${text}`.trim());
    });
    this.tooltip.replaceChildren(formatTime(new Date(time)), ...readings);
    // The tooltip keeps to the side that the pointer is not on.
    this.tooltip.classList.toggle("at-end", left < this.plot.over.clientWidth / 2);
  }

  private zoomToSelection(): void {
    const { left, width } = this.plot.select;
    const period = { start: this.plot.posToVal(left, "x"), end: this.plot.posToVal(left + width, "x") };
    this.plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width >= MIN_DRAG_PX) this.onZoom(period);
  }

  /** Shades the periods in which jobs ran. */
  private drawJobs(): void {
    const bands = this.data.jobs.map(({ start, end }) => {
      const left = this.plot.valToPos(start, "x");
      const band = createElement("div", "band");
      band.style.left = `${left}px`;
      band.style.width = `${this.plot.valToPos(end, "x") - left}px`;
      return band;
    });
    findElement(this.plot.root, ".u-under").replaceChildren(...bands);
  }
}

function formatTick(time: number, stepMs: number): string {
  if (stepMs < 60_000) return TICK_FORMATS.seconds.format(time);
  const date = new Date(time);
  const isMidnight = date.getHours() === 0 && date.getMinutes() === 0;
  return (stepMs >= DAY_MS || isMidnight ? TICK_FORMATS.days : TICK_FORMATS.minutes).format(time);
}

/** Returns the indexes of the readings that have no neighbour. No line reaches those, so they are drawn as dots. */
function isolatedPoints(plot: uPlot, series: number): number[] {
  const values = plot.data[series] ?? [];
  const hasReading = (index: number): boolean => typeof values[index] === "number";
  return [...values.keys()].filter((index) => hasReading(index) && !hasReading(index - 1) && !hasReading(index + 1));
}
