// Rollcall's web page. It is a client of the API like any other, keeps its state in the
// URL's fragment, and puts text into the document only as text.
import { render } from "preact";
import { App } from "./app";

render(<App />, document.body);
