import {
  acceptCompletion,
  autocompletion,
  clearSnippet,
  closeBrackets,
  closeBracketsKeymap,
  closeCompletion,
  nextSnippetField,
  prevSnippetField,
  snippetKeymap,
} from "@codemirror/autocomplete";
import { history, historyKeymap, insertNewline, standardKeymap } from "@codemirror/commands";
import { bracketMatching } from "@codemirror/language";
import { EditorView, keymap, placeholder } from "@codemirror/view";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Rule } from "../api";
import { completion } from "./complete";
import { language } from "./language";
import { lint } from "./lint";
import { theme } from "./theme";

interface Props {
  text: string;
  rules: Rule[];
  onChange: (text: string) => void;
  onRun: (text: string) => void;
}

export function Editor(props: Props) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView | null>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    // In a shadow root CodeMirror adopts its style sheets, which the Content-Security-Policy allows.
    const root = host.current?.attachShadow({ mode: "open" });
    const editor = new EditorView({ doc: latest.current.text, parent: root, root, extensions: extensions(() => latest.current) });
    view.current = editor;
    const focusOnSlash = (event: KeyboardEvent) => {
      if (event.key !== "/" || event.target === host.current || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      editor.focus();
    };
    addEventListener("keydown", focusOnSlash);
    return () => {
      removeEventListener("keydown", focusOnSlash);
      editor.destroy();
    };
  }, []);

  useLayoutEffect(() => {
    const doc = view.current?.state.doc;
    if (doc && doc.toString() !== props.text)
      view.current?.dispatch({ changes: { from: 0, to: doc.length, insert: props.text } });
  }, [props.text]);

  useEffect(() => {
    if (latest.current.text === "" && matchMedia("(pointer: fine)").matches) view.current?.focus();
  }, []);

  return <div class="editor" ref={host} />;
}

function extensions(props: () => Props) {
  const run = (view: EditorView) => {
    closeCompletion(view);
    props().onRun(view.state.doc.toString());
    return true;
  };
  return [
    language,
    lint,
    theme,
    history(),
    closeBrackets(),
    bracketMatching(),
    // Nothing is selected at first, so that Enter runs what was typed.
    autocompletion({ override: [completion(props().rules)], icons: false, selectOnOpen: false, interactionDelay: 0 }),
    keymap.of([
      { key: "Enter", run, shift: insertNewline },
      { key: "Tab", run: acceptCompletion },
      ...closeBracketsKeymap,
      ...standardKeymap,
      ...historyKeymap,
    ]),
    // Within a snippet too, Tab takes the chosen suggestion first.
    snippetKeymap.of([
      { key: "Tab", run: (view) => acceptCompletion(view) || nextSnippetField(view), shift: prevSnippetField },
      { key: "Escape", run: (view) => closeCompletion(view) || clearSnippet(view) },
    ]),
    placeholder("Type a PromQL query"),
    EditorView.lineWrapping,
    EditorView.contentAttributes.of({ "aria-label": "Query" }),
    EditorView.updateListener.of(({ docChanged, state }) => docChanged && props().onChange(state.doc.toString())),
  ];
}
