// Writing a rule as the configuration file wants it.
import { quote, selector } from "../promql";

export interface Folding {
  metric: string;
  kind: "counter" | "event";
  label: string;
  fate: "unique" | "drop";
}

/** YAML would read some words as null or as booleans. */
const isPlain = (text: string) => /^[a-z_]\w*$/i.test(text) && !/^(null|true|false|yes|no|on|off|y|n)$/i.test(text);

export function rulesYAML(foldings: Folding[]): string {
  const rules = foldings.map(({ metric, kind, label, fate }) => {
    // A selector has only printable characters, which single quotes keep as they are.
    const match = selector(metric);
    return [
      `  - match: ${isPlain(match) ? match : `'${match.replaceAll("'", "''")}'`}\n`,
      `    kind: ${kind}\n`,
      `    ${fate}: [${isPlain(label) ? label : quote(label)}]\n`,
    ].join("");
  });
  return `rollups:\n${rules.join("")}`;
}
