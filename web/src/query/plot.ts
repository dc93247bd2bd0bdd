// The uPlot chart.
import uPlot from "uplot";
import { day, formatValue, hour, minute, second } from "../format";
import type { Line } from "./lines";

/** Where the pointer is: the step, the nearest line, and the pixels from the corner of the chart. */
export interface Pointer {
  step: number;
  line?: Line;
  left: number;
  top: number;
}

interface Events {
  onPoint: (pointer: Pointer | undefined) => void;
  onZoom: (start: number, end: number) => void;
}

/** Draws the lines into the host, which it follows in size until it is destroyed. */
export function plot(host: HTMLElement, times: number[], lines: Line[], events: Events): uPlot {
  const size = () => ({ width: host.clientWidth, height: host.clientHeight });
  const resizes = new ResizeObserver(() => chart.setSize(size()));
  const options: uPlot.Options = {
    ...size(),
    ms: 1,
    legend: { show: false },
    padding: [10, 14, 0, 0],
    cursor: { y: false, points: { show: lines.length <= 20 }, drag: { x: true, setScale: false, dist: 5 } },
    axes: axes(getComputedStyle(host)),
    series: [{}, ...lines.map((line) => style(line, lines.length))],
    hooks: {
      setCursor: [(self) => events.onPoint(pointer(self, lines))],
      setSelect: [
        (self) => {
          const { left, width } = self.select;
          if (width > 0) events.onZoom(self.posToVal(left, "x"), self.posToVal(left + width, "x"));
        },
      ],
      destroy: [() => resizes.disconnect()],
    },
  };
  const chart = new uPlot(options, [times, ...lines.map((line) => line.values)], host);
  resizes.observe(host);
  return chart;
}

function style({ color, values }: Line, lines: number): uPlot.Series {
  // A value with no neighbour makes no line, so it needs a dot.
  const alone = values.flatMap((value, index) =>
    value !== null && (values[index - 1] ?? values[index + 1]) == null ? index : [],
  );
  return {
    stroke: color,
    width: lines > 20 ? 1 : 1.75,
    fill: lines === 1 ? `${color}1c` : undefined,
    points: { size: 5, fill: color, filter: (_, isSparse) => (isSparse ? null : alone) },
  };
}

function axes(css: CSSStyleDeclaration): uPlot.Axis[] {
  const common: uPlot.Axis = {
    stroke: css.color,
    font: `12px ${css.fontFamily}`,
    grid: { stroke: css.borderTopColor, width: 1 },
    ticks: { show: false },
  };
  const date = "{MMM} {D}";
  const clock = (format: string) => [format, `\n${date}, {YYYY}`, null, `\n${date}`, null, null, null, 1];
  // Each row is the least spacing, the usual format, and what to add when the year, month, day and so on change.
  const formats = [
    [365 * day, "{YYYY}", null, null, null, null, null, null, 1],
    [28 * day, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
    [day, date, "\n{YYYY}", null, null, null, null, null, 1],
    [hour, ...clock("{HH}:{mm}")],
    [minute, ...clock("{HH}:{mm}")],
    [second, ...clock("{HH}:{mm}:{ss}")],
    [1, ...clock("{mm}:{ss}.{fff}")],
  ];
  return [
    { ...common, space: 80, size: 42, values: formats },
    {
      ...common,
      space: 48,
      values: (_, ticks) => ticks.map((tick) => formatValue(tick, 12)),
      size: (_, labels) => 16 + 7 * Math.max(3, ...(labels ?? []).map((label) => label.length)),
    },
  ];
}

function pointer(chart: uPlot, lines: Line[]): Pointer | undefined {
  const { idx: step, left = -1, top = -1 } = chart.cursor;
  if (step == null || left < 0) return undefined;
  const level = chart.posToVal(top, "y");
  const distance = (line?: Line) => Math.abs((line?.values[step] ?? Number.POSITIVE_INFINITY) - level);
  const line = lines.reduce<Line | undefined>((best, next) => (distance(next) < distance(best) ? next : best), undefined);
  return { step, line, left: left + chart.over.offsetLeft, top: top + chart.over.offsetTop };
}
