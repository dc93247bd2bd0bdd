import type { Labels, Series } from "../api";
import type { Grid } from "./state";

/** A series laid on the grid of its query. What cannot be drawn is null. */
export interface Line {
  labels: Labels;
  color: string;
  values: (number | null)[];
}

/** These read well on both themes. */
const palette = ["#5b63ee", "#e8833a", "#17a589", "#dd4f8b", "#3aa0e8", "#b59a12", "#9a62e0", "#e05252", "#63a82f", "#7f8ca3"];

export function timesOf({ start, end, step }: Grid): number[] {
  return Array.from({ length: Math.round((end - start) / step) + 1 }, (_, index) => start + index * step);
}

/** A native histogram is drawn as its count. */
export function linesOf(series: Series[], grid: Grid): Line[] {
  const length = timesOf(grid).length;
  return series.map(({ metric, values: floats = [], histograms = [] }, index) => {
    const values = new Array<number | null>(length).fill(null);
    const put = (seconds: number, text: string) => {
      if (Number.isFinite(Number(text))) values[Math.round((seconds * 1000 - grid.start) / grid.step)] = Number(text);
    };
    for (const [seconds, value] of floats) put(seconds, value);
    for (const [seconds, { count }] of histograms) put(seconds, count);
    return { labels: metric, color: palette[index % palette.length] ?? "", values };
  });
}
