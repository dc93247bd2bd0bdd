// Prometheus's grammar, taught Rollcall's functions.
import { styleTags, tags } from "@lezer/highlight";
import { LanguageType, promQLLanguage } from "@prometheus-io/codemirror-promql";

interface UniqueFunction {
  name: string;
  ranges: 1 | 2;
  info: string;
  /** The grammar's list of functions is closed, so it is shown this one, whose name is as long, instead. */
  standIn: string;
}

export const uniqueFunctions: UniqueFunction[] = [
  { name: "unique_count", ranges: 1, standIn: "day_of_month", info: "Count the distinct values of a label in a range" },
  { name: "unique_union", ranges: 2, standIn: "day_of_month", info: "Count the values of a label that are in either range" },
  {
    name: "unique_intersection",
    ranges: 2,
    standIn: "ts_of_max_over_time",
    info: "Count the values of a label that are in both ranges, such as visitors who came back",
  },
  {
    name: "unique_difference",
    ranges: 2,
    standIn: "present_over_time",
    info: "Count the values of a label that are in the first range and not in the second, such as new visitors",
  },
];

const disguise = (query: string) =>
  query.replace(/\bunique_\w+(?=\s*\()/g, (word) => uniqueFunctions.find(({ name }) => name === word)?.standIn ?? word);

// Its own list of what to highlight leaves some functions out.
const everyFunction = styleTags({ "FunctionIdentifier!": tags.function(tags.variableName) });
const stock = promQLLanguage(LanguageType.PromQL).configure({ props: [everyFunction] });

export const language = stock.configure({ wrap: (_, input) => stock.parser.startParse(disguise(input.read(0, input.length))) });
