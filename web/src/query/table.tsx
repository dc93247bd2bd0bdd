import type { Histogram, Point, Series } from "../api";
import { formatCount, formatTime, formatValue } from "../format";
import { SeriesName, Table } from "../ui/layout";

const maxSamplesShown = 10;

export function ResultTable({ series }: { series: Series[] }) {
  return (
    <Table headings={["Series", "Value#"]}>
      {series.map((one, index) => (
        <tr key={index}>
          <td>
            <SeriesName labels={one.metric} />
          </td>
          <td class="number value">
            {one.value?.[1]}
            {one.histogram && <HistogramValue histogram={one.histogram[1]} />}
            <Samples points={[...(one.values ?? []), ...(one.histograms ?? [])]} />
          </td>
        </tr>
      ))}
    </Table>
  );
}

const summary = ({ count, sum }: Histogram) => `count ${count}, sum ${sum}`;

/** The newest samples of a range. */
function Samples({ points }: { points: Point<string | Histogram>[] }) {
  const shown = points.toSorted((a, b) => a[0] - b[0]).slice(-maxSamplesShown);
  return (
    <>
      {points.length > shown.length && <div class="muted">{formatCount(points.length - shown.length)} earlier, then</div>}
      {shown.map(([seconds, value]) => (
        <div key={seconds}>
          {typeof value === "string" ? value : summary(value)} <span class="muted">{formatTime(seconds * 1000)}</span>
        </div>
      ))}
    </>
  );
}

function HistogramValue({ histogram }: { histogram: Histogram }) {
  const buckets = histogram.buckets ?? [];
  const most = Math.max(...buckets.map((bucket) => Math.abs(Number(bucket[3]))));
  const bound = (text = "") => (Number.isNaN(Number(text)) ? text : formatValue(Number(text)));
  return (
    <>
      {summary(histogram)}
      {buckets.length > 0 && (
        <div class="buckets">
          <span class="muted">{bound(buckets[0]?.[1])}</span>
          <svg viewBox={`0 0 ${buckets.length} 1`} preserveAspectRatio="none" role="img" aria-label="Buckets">
            {buckets.map(([, lower, upper, count], index) => {
              const height = Math.abs(Number(count)) / most || 0;
              return (
                <rect key={lower} x={index} y={1 - height} width={0.9} height={height}>
                  <title>{`${lower} to ${upper}: ${count}`}</title>
                </rect>
              );
            })}
          </svg>
          <span class="muted">{bound(buckets.at(-1)?.[2])}</span>
        </div>
      )}
    </>
  );
}
