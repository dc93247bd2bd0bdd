import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { EditorView } from "@codemirror/view";
import { tags } from "@lezer/highlight";

const highlighting = HighlightStyle.define([
  { tag: [tags.function(tags.variableName), tags.operatorKeyword], color: "var(--accent)" },
  { tag: [tags.modifier, tags.logicOperator], color: "var(--keyword)" },
  { tag: tags.string, color: "var(--string)" },
  { tag: tags.number, color: "var(--warning)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const popup = {
  background: "var(--surface)",
  border: "1px solid var(--line-strong)",
  borderRadius: "8px",
  boxShadow: "var(--shadow)",
};

export const theme = [
  syntaxHighlighting(highlighting),
  EditorView.theme({
    "&.cm-focused": { outline: "none" },
    ".cm-scroller": { font: "15px / 24px var(--mono)" },
    ".cm-content": { padding: "9px 6px", caretColor: "var(--text)" },
    ".cm-placeholder": { color: "var(--muted)" },
    "&.cm-focused .cm-matchingBracket": { background: "var(--accent-soft)" },
    ".cm-snippetField": { background: "var(--accent-soft)" },
    ".cm-lintRange-error": { backgroundImage: "none", textDecoration: "underline wavy var(--error)" },
    ".cm-tooltip": popup,
    ".cm-tooltip.cm-tooltip-autocomplete > ul": {
      font: "13px var(--mono)",
      maxHeight: "22em",
      maxWidth: "min(440px, 90vw)",
      padding: "4px",
    },
    ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "5px 8px", borderRadius: "5px" },
    ".cm-tooltip.cm-tooltip-autocomplete > ul > li[aria-selected]": { background: "var(--accent-soft)", color: "inherit" },
    ".cm-completionMatchedText": { textDecoration: "none", fontWeight: "700", color: "var(--accent)" },
    ".cm-completionDetail": { font: "12px var(--sans)", color: "var(--muted)", marginLeft: "1em" },
    ".cm-tooltip.cm-completionInfo": { padding: "8px 12px", maxWidth: "320px", fontSize: "13px" },
  }),
];
