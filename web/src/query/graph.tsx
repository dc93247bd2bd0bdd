import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import type { Series } from "../api";
import { formatTime, formatValue } from "../format";
import { useStore } from "../store";
import { theme } from "../theme";
import { Notice, SeriesName, Table } from "../ui/layout";
import { type Line, linesOf, timesOf } from "./lines";
import { type Pointer, plot } from "./plot";
import type { Grid } from "./state";

interface Props {
  series: Series[];
  grid: Grid;
  onZoom: (start: number, end: number) => void;
}

const identity = (line: Line) => JSON.stringify(line.labels);

export function Graph({ series, grid, onZoom }: Props) {
  const lines = useMemo(() => linesOf(series, grid), [series, grid]);
  const times = useMemo(() => timesOf(grid), [grid]);
  // By name, so that the choice outlasts a zoom.
  const [chosen, setChosen] = useState<string[]>([]);
  const shown = useMemo(() => {
    const picked = lines.filter((line) => chosen.includes(identity(line)));
    return picked.length > 0 ? picked : lines;
  }, [lines, chosen]);
  const choose = (line: Line, add: boolean) => {
    const name = identity(line);
    const others = chosen.filter((other) => other !== name);
    if (add) setChosen(chosen.includes(name) ? others : [...others, name]);
    else setChosen(chosen.includes(name) && others.length === 0 ? [] : [name]);
  };
  return (
    <>
      {series.some((one) => one.histograms) && (
        <Notice kind="info">
          Native histograms are drawn as their count. The table has their buckets, and <code>histogram_quantile</code> their
          quantiles.
        </Notice>
      )}
      {series.some((one) => one.values?.some(([, value]) => !Number.isFinite(Number(value)))) && (
        <Notice kind="info">Values that are NaN or infinite are drawn as gaps.</Notice>
      )}
      <Chart times={times} lines={shown} onZoom={onZoom} />
      <Legend lines={lines} shown={new Set(shown)} onChoose={choose} />
    </>
  );
}

function Chart({ times, lines, onZoom }: { times: number[]; lines: Line[]; onZoom: Props["onZoom"] }) {
  const host = useRef<HTMLDivElement>(null);
  const chart = useRef<uPlot | null>(null);
  const zoom = useRef(onZoom);
  zoom.current = onZoom;
  const [pointer, setPointer] = useState<Pointer | undefined>(undefined);
  const colors = useStore(theme);
  // A canvas has to be drawn again in the theme's colours.
  useLayoutEffect(() => {
    if (!host.current) return;
    const drawn = plot(host.current, times, lines, { onPoint: setPointer, onZoom: (start, end) => zoom.current(start, end) });
    chart.current = drawn;
    setPointer(undefined);
    return () => drawn.destroy();
  }, [times, lines, colors]);

  const last = times.length - 1;
  const step = pointer?.step ?? last;
  const onKeyDown = (event: KeyboardEvent) => {
    const stride = event.shiftKey ? 10 : 1;
    const next = { ArrowLeft: step - stride, ArrowRight: step + stride, Home: 0, End: last }[event.key];
    if (next === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    const time = times[Math.min(Math.max(next, 0), last)] ?? 0;
    chart.current?.setCursor({ left: Math.max(chart.current.valToPos(time, "x"), 0), top: 20 });
  };
  return (
    <div class="chart">
      <div
        class="plot"
        ref={host}
        role="slider"
        tabIndex={0}
        aria-label="Graph. Drag to zoom, or read it with the arrow keys"
        aria-valuenow={step}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuetext={`${formatTime(times[step] ?? 0)}: ${(pointer?.line ?? lines[0])?.values[step] ?? "no value"}`}
        onKeyDown={onKeyDown}
        onBlur={() => chart.current?.setCursor({ left: -10, top: -10 })}
      />
      {pointer && <Tooltip pointer={pointer} time={times[step] ?? 0} lines={lines} width={host.current?.clientWidth ?? 0} />}
    </div>
  );
}

const maxTooltipLines = 8;

function Tooltip({ pointer, time, lines, width }: { pointer: Pointer; time: number; lines: Line[]; width: number }) {
  const value = (line: Line) => line.values[pointer.step] ?? Number.NaN;
  const ranked = lines.filter((line) => !Number.isNaN(value(line))).sort((a, b) => value(b) - value(a));
  // Of many lines, those around the pointer.
  const middle = pointer.line ? ranked.indexOf(pointer.line) : 0;
  const first = Math.max(Math.min(middle - maxTooltipLines / 2, ranked.length - maxTooltipLines), 0);
  const side = pointer.left < width / 2 ? { left: `${pointer.left + 16}px` } : { right: `${width - pointer.left + 16}px` };
  return (
    <div class="tooltip" role="tooltip" style={{ ...side, top: `${Math.min(pointer.top, 140)}px` }}>
      <div class="muted">{formatTime(time)}</div>
      {ranked.slice(first, first + maxTooltipLines).map((line) => (
        <div key={line} class={line === pointer.line ? "entry nearest" : "entry"}>
          <Swatch line={line} />
          <SeriesName labels={line.labels} />
          <span class="number">{formatValue(value(line), 7)}</span>
        </div>
      ))}
    </div>
  );
}

const Swatch = ({ line }: { line: Line }) => <span class="swatch" style={{ background: line.color }} />;

function Legend({ lines, shown, onChoose }: { lines: Line[]; shown: Set<Line>; onChoose: (line: Line, add: boolean) => void }) {
  return (
    <div class="legend">
      <Table headings={["Series", "Min#", "Max#", "Last#"]}>
        {lines.map((line, index) => {
          const values = line.values.filter((value) => value !== null);
          const figure = (value = Number.NaN) => <td class="number">{values.length > 0 ? formatValue(value) : "–"}</td>;
          return (
            <tr key={index}>
              <td>
                <button
                  type="button"
                  class="entry"
                  aria-pressed={shown.has(line)}
                  title="Show only this series. With Shift, add it"
                  onClick={(event) => onChoose(line, event.shiftKey || event.ctrlKey || event.metaKey)}
                >
                  <Swatch line={line} />
                  <SeriesName labels={line.labels} />
                </button>
              </td>
              {figure(Math.min(...values))}
              {figure(Math.max(...values))}
              {figure(values.at(-1))}
            </tr>
          );
        })}
      </Table>
    </div>
  );
}
