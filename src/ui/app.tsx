import { render, type VNode } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { asProblem, embedded } from "./lib/api";
import { SessionPage } from "./pages/sign-in";
import { Embedded } from "./panel/embedded";
import { Failure } from "./components/layout";
import { applyTheme } from "./components/theme";
import { Toasts } from "./components/toast";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/layout.css";
import "./styles/app-layout.css";
import "./styles/panel.css";
import "./styles/charts.css";

function App(): VNode {
    const [fault] = useErrorBoundary((error) => console.error(error)) as [unknown, unknown];
    if (fault) return <Failure problem={asProblem(fault)} retry={() => location.reload()} />;
    return (
        <>
            {embedded ? <Embedded /> : <SessionPage />}
            <Toasts />
        </>
    );
}

applyTheme();
render(<App />, document.body.appendChild(document.createElement("div")));
