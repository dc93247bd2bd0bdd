// Spelling names and values so that PromQL reads them back.
import type { Rule } from "./api";

const keywords = new Set(
  `and or unless atan2 sum avg count min max group stddev stdvar topk bottomk count_values quantile limitk limit_ratio
  offset smoothed anchored by without on ignoring group_left group_right fill fill_left fill_right bool start end step
  range max_of min_of inf nan`.split(/\s+/),
);

/** Quotes text for PromQL, YAML and people alike. What is invisible, or would reorder the text around it, is escaped. */
export function quote(text: string): string {
  const escaped = text.replace(/["\\\p{C}\p{Zl}\p{Zp}\uFFFD]/gu, (char) => {
    const short = JSON.stringify(char).slice(1, -1);
    if (short.startsWith("\\")) return short;
    const hex = (char.codePointAt(0) ?? 0).toString(16);
    return char.length > 1 ? `\\U${hex.padStart(8, "0")}` : `\\u${hex.padStart(4, "0")}`;
  });
  return `"${escaped}"`;
}

const isBare = (name: string, pattern: RegExp) => pattern.test(name) && !keywords.has(name.toLowerCase());

export const labelName = (name: string) => (isBare(name, /^[a-z_]\w*$/i) ? name : quote(name));

export const selector = (metric: string) => (isBare(metric, /^[a-z_:][\w:]*$/i) ? metric : `{${quote(metric)}}`);

/** Shows a metric's or a label's name to people, in quotes if it could be mistaken for more or less than that. */
export const legible = (name: string) => (/^[\w.:/-]+$/.test(name) ? name : quote(name));

/** Tells whether the rule's selector names the metric. */
export function isRuleOf({ match }: Rule, metric: string): boolean {
  return match === metric || match.startsWith(`${metric}{`) || match.includes(`__name__=${quote(metric)}`);
}
