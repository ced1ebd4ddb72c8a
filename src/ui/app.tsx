import { render, type VNode } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { asProblem, embedded } from "./lib/api";
import { Entrance } from "./pages/sign-in";
import { Embedded } from "./panel/embedded";
import { Failure } from "./parts/layout";
import { applyTheme } from "./parts/theme";
import { Toasts } from "./parts/toast";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import "./styles/shell.css";
import "./styles/panel.css";
import "./styles/charts.css";

function App(): VNode {
    const [fault] = useErrorBoundary((error) => console.error(error)) as [unknown, unknown];
    if (fault) return <Failure problem={asProblem(fault)} retry={() => location.reload()} />;
    return (
        <>
            {embedded ? <Embedded /> : <Entrance />}
            <Toasts />
        </>
    );
}

applyTheme();
render(<App />, document.body.appendChild(document.createElement("div")));
