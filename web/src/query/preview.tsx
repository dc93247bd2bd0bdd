import { useLoad } from "../load";
import { type Line, linesOf } from "./lines";
import { type Query, runQuery } from "./state";

const maxLines = 16;

/** A small graph of a query, with no axes. If the query fails it stays blank: opening it tells why. */
export function Preview({ query }: { query: Query }) {
  const { value: lines = [] } = useLoad(async (signal) => {
    const { series, grid } = await runQuery(query, maxLines, signal);
    return grid && linesOf(series, grid);
  }, []);
  const values = lines.flatMap((line) => line.values).filter((value) => value !== null);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const path = (line: Line) =>
    line.values.map((value, index) => {
      if (value === null) return "";
      const point = `${index / (line.values.length - 1)} ${(high - value) / (high - low || 1)}`;
      return line.values[index - 1] == null ? `M${point}h0` : `L${point}`;
    });
  const lone = lines.length === 1 && low === 0 && !lines[0]?.values.includes(null) ? lines[0] : undefined;
  return (
    <svg class="preview" viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden="true">
      {lines.map((line, index) => (
        <path key={index} d={path(line).join("")} stroke={line.color} />
      ))}
      {lone && <path class="area" d={`M0 1L${path(lone).join("").slice(1)}V1z`} fill={lone.color} />}
    </svg>
  );
}
