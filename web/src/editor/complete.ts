// Prometheus's completion, with Rollcall's functions, reserved matchers and sketched labels.
import { type Completion, type CompletionContext, type CompletionSource, snippet } from "@codemirror/autocomplete";
import { syntaxTree } from "@codemirror/language";
import type { SyntaxNode } from "@lezer/common";
import { HybridComplete } from "@prometheus-io/codemirror-promql/dist/esm/complete/hybrid";
import type { Rule } from "../api";
import { labelName, quote, selector } from "../promql";
import { Catalog } from "./catalog";
import { uniqueFunctions } from "./language";

const functions: Completion[] = uniqueFunctions.map(({ name, ranges, info }) => {
  const fields = ranges === 1 ? ["metric"] : ["a", "b"];
  return {
    label: name,
    type: "function",
    detail: "function",
    info: `${info}: ${name}(${fields.map((field) => `${field}[1d]`).join(", ")}, "label", "group by"…)`,
    apply: snippet(`${name}(${fields.map((field) => `#{${field}}[#{1d}]`).join(", ")}, "#{}")`),
  };
});

const reservedMatchers: Completion[] = [
  { label: "__where__", info: 'Compare a label as a number: {__where__="500 <= code < 600"}' },
  { label: "__bucket__", info: 'Read one of 1,024 stable samples of the series: {__bucket__="17"}' },
].map((matcher) => ({ ...matcher, detail: "matcher", boost: -1, apply: snippet(`${matcher.label}="#{}"`) }));

/** Prometheus has these behind a feature flag, and the server refuses them. */
const experimental = new Set(
  `double_exponential_smoothing end histogram_quantiles info integral limit_ratio limitk mad_over_time max_of min_of range
  sort_by_label sort_by_label_desc start start_timestamp step ts_of_first_over_time ts_of_last_over_time ts_of_max_over_time
  ts_of_min_over_time`.split(/\s+/),
);

export function completion(rules: Rule[]): CompletionSource {
  const catalog = new Catalog();
  const stock = new HybridComplete(catalog);
  return async (context) => {
    const node = syntaxTree(context.state).resolveInner(context.pos, -1);
    if (isUniqueLabel(node, context)) {
      return { from: node.from + 1, options: await countableLabels(node, context, rules, catalog), validFor: /^[^"]*$/ };
    }
    const result = await stock.promQL(context);
    if (!result) return null;
    const wantsExpression = result.options.some(({ label, type }) => label === "rate" && type === "function");
    const spell = wantsExpression ? selector : labelName;
    const options = result.options
      .filter(({ label, type }) => type === "constant" || !(wantsExpression && experimental.has(label)))
      .map((option) => (isName(option) && node.name !== "StringLiteral" ? { ...option, apply: spell(option.label) } : option));
    return { ...result, options: options.concat(wantsExpression ? functions : isMatcherName(node) ? reservedMatchers : []) };
  };
}

const isName = ({ type, label }: Completion) => type === "constant" && label !== "nan" && label !== "inf";

const isMatcherName = (node: SyntaxNode) =>
  node.name === "LabelMatchers" ||
  node.matchContext(["LabelMatchers"]) ||
  (node.name === "LabelName" && node.matchContext(["UnquotedLabelMatcher"]));

function isUniqueLabel(node: SyntaxNode, { state }: CompletionContext): boolean {
  if (node.name !== "StringLiteral" || !node.matchContext(["FunctionCall", "FunctionCallBody"])) return false;
  return state.sliceDoc(node.parent?.parent?.from, node.from).startsWith("unique_");
}

/** Sketched labels are in no series, so only the rules know them. */
async function countableLabels(
  node: SyntaxNode,
  { state }: CompletionContext,
  rules: Rule[],
  catalog: Catalog,
): Promise<Completion[]> {
  let range = node.parent?.getChild("Expr");
  while (range && range.name !== "VectorSelector") range = range.firstChild;
  const all = await catalog.labelsOf(range ? state.sliceDoc(range.from, range.to) : "");
  const stored = all.filter((name) => name !== "__name__");
  const isCounted = node.prevSibling?.name !== "StringLiteral";
  const sketched = new Set(isCounted ? rules.flatMap((rule) => rule.unique) : []);
  const names = new Set([...sketched, ...stored, ...(isCounted ? ["__value__"] : [])]);
  return [...names].map((label) => ({
    label,
    apply: quote(label).slice(1, -1),
    detail: label === "__value__" ? "the sample's value" : sketched.has(label) ? "sketched" : "label",
    boost: sketched.has(label) ? 1 : label === "__value__" ? -1 : 0,
  }));
}
