export const second = 1000;
export const minute = 60 * second;
export const hour = 60 * minute;
export const day = 24 * hour;

const units = { y: 365 * day, w: 7 * day, d: day, h: hour, m: minute, s: second, ms: 1 };

/** Reads a PromQL duration into milliseconds. It is undefined unless that is more than 0. */
export function parseDuration(text: string): number | undefined {
  if (!/^(\d{1,9}(ms|[ywdhms]))+$/.test(text)) return undefined;
  let total = 0;
  for (const [, count, unit] of text.matchAll(/(\d+)(ms|[ywdhms])/g)) total += Number(count) * units[unit as keyof typeof units];
  return total || undefined;
}

export function formatDuration(millis: number): string {
  let text = "";
  let rest = Math.round(millis);
  for (const [unit, size] of Object.entries(units)) {
    if (unit === "w" || rest < size) continue;
    text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text || "0s";
}

export const formatCount = (count: number | string) => Number(count).toLocaleString("en");

export const plural = (count: number | string, one: string, many = `${one}s`) =>
  `${formatCount(count)} ${Number(count) === 1 ? one : many}`;

/** Shortens a value to some significant digits, with an SI prefix if it is large. */
export function formatValue(value: number, digits = 4): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf";
  const size = Math.abs(value);
  if (size >= 1e18 || (size < 1e-4 && size > 0)) return Number(value.toPrecision(digits)).toExponential();
  const power = size < 1e4 ? 0 : Math.floor(Math.log10(size) / 3);
  return `${Number((value / 1000 ** power).toPrecision(digits))}${["", "k", "M", "G", "T", "P"][power]}`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
  const scaled = bytes / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

export const formatElapsed = (millis: number) =>
  millis < 999.5 ? `${millis.toFixed(millis < 10 ? 1 : 0)} ms` : `${(millis / second).toFixed(2)} s`;

/** It never rounds to none or to all. */
export function formatShare(share: number): string {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${Number((100 * share).toFixed(1))}%`;
}

/** Spells a time in the browser's zone, as 2015-03-24 14:00:00. */
export function formatTime(time: number | string): string {
  const date = new Date(time);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * minute);
  return shifted.toISOString().replace("T", " ").replace(/\..*/, "");
}

export const formatMinute = (time: number | string) => formatTime(time).slice(0, -3);

export const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
