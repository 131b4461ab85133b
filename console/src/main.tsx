import { render } from "preact";
import { App } from "./shell/App.tsx";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/screens.css";
import "./styles/run.css";

render(<App />, document.body);
