// The server's own parser is the linter, so that the editor marks what a query would fail on, and nothing else.
import { type Diagnostic, linter } from "@codemirror/lint";
import type { EditorView } from "@codemirror/view";
import { ApiError, post } from "../api";

async function diagnose({ state }: EditorView): Promise<Diagnostic[]> {
  const query = state.doc.toString();
  if (query.trim() === "") return [];
  const failure = await post("parse_query", { query }).then(
    () => "",
    (error) => (error instanceof ApiError ? error.message : ""),
  );
  const [, line, column, message] = /(\d+):(\d+): parse error: (.*)/s.exec(failure) ?? [];
  if (!message) return [];
  const { from: lineStart, text } = state.doc.line(Math.min(Number(line), state.doc.lines));
  // The column counts bytes.
  const from = lineStart + new TextDecoder().decode(new TextEncoder().encode(text).subarray(0, Number(column) - 1)).length;
  // A mistake at the very end is a query that is still being typed.
  if (from >= query.trimEnd().length) return [];
  return [{ from, to: state.wordAt(from)?.to ?? from + 1, severity: "error", message }];
}

export const lint = linter(diagnose, { delay: 400 });
