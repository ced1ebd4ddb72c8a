/* One run: its code, its output as it comes, and what it made. */
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call, events, get } from "../lib/api";
import { bytes, clock, duration, plain, recently, reveal, sentence, words } from "../lib/format";
import { useLoad, useNow } from "../lib/hooks";
import type { Api } from "../lib/types";
import { Button } from "../components/controls";
import { Download, FileLink, imageType, Picture } from "../components/file";
import { Icon } from "../components/icons";
import { Failure, Notice, Status } from "../components/layout";
import { append, TextBox } from "../components/text";
import { ApprovalCard } from "./approval";

const OUTPUT_LIMITS = "max_stdout_chars=100000&max_stderr_chars=20000";
const MAX_PICTURES = 12;

interface Output {
    stdout: string;
    stderr: string;
}

/* Undefined until something arrives, and if the stream breaks. */
function useLiveOutput(url: string, wanted: boolean, onEnd: () => void): Output | undefined {
    const [output, setOutput] = useState<Output>();
    useEffect(() => {
        if (!wanted) return;
        const leaving = new AbortController();
        let sum: Output = { stdout: "", stderr: "" };
        async function follow(): Promise<void> {
            for await (const { name, data } of events("GET", url, undefined, leaving.signal)) {
                if (name !== "stdout" && name !== "stderr") continue;
                sum = { ...sum, [name]: append(sum[name], (data as { text: string }).text) };
                setOutput(sum);
            }
            onEnd();
        }
        follow().catch(() => leaving.signal.aborted || setOutput(undefined));
        return () => leaving.abort();
    }, [url, wanted, onEnd]);
    return output;
}

function Timer({ run }: { run: Api["RunSummary"] }): VNode {
    const running = run.status === "running";
    const now = useNow(running);
    /* The time that it waited for approval is not its own. */
    const heldUntil = useRef(0);
    if (run.status === "awaiting_approval") heldUntil.current = Date.now();
    const since = Math.max(heldUntil.current, Date.parse(run.created_at));

    if (running) return <span role="timer">{clock(now - since)}</span>;
    return <span>{run.duration_ms !== null && duration(run.duration_ms)}</span>;
}

function Artifacts({ of }: { of: Api["Artifact"][] }): VNode {
    const files = of.map(({ name, size, url }) => ({ name, size, url: url ?? "" }));
    return (
        <>
            {files
                .filter(imageType)
                .slice(0, MAX_PICTURES)
                .map((file) => (
                    <Picture key={file.url} file={file} />
                ))}
            <ul class="file-cards">
                {files.map((file) => (
                    <li key={file.url}>
                        <Icon name="file" />
                        <div class="named">
                            <FileLink file={file} />
                            <span class="muted">{bytes(file.size)}</span>
                        </div>
                        <Download file={file} />
                    </li>
                ))}
            </ul>
        </>
    );
}

/* A notebook cell's values. Its HTML and SVG are the sandbox's, and are not shown. */
function CellResults({ run }: { run: Api["Run"] }): VNode {
    const show = ({ png, jpeg, text }: Api["CellResult"]): VNode =>
        png || jpeg ? (
            <img
                class="picture"
                alt={text}
                src={`data:image/${png ? "png" : "jpeg"};base64,${png ?? jpeg ?? ""}`}
            />
        ) : (
            <TextBox label="Value" text={text ?? ""} />
        );
    return (
        <>
            {run.results?.map(show)}
            {run.error && !run.stderr && (
                <TextBox label="Error" kind="errors" text={plain(run.error.traceback)} />
            )}
        </>
    );
}

/* A pull or a publishing, which runs no code. */
interface ToolCall {
    tool?: string;
    arguments?: unknown;
}

function describe(run: Api["Run"] | undefined, summary: string): { kind: string; code: string } {
    const request = (run?.request ?? {}) as Api["RunRequestInput"] & ToolCall;
    if (request.tool)
        return { kind: words(request.tool), code: reveal(JSON.stringify(request.arguments)) };
    const kind = request.skill ? `Skill ${request.skill}` : words(request.language ?? "command");
    const code = request.code ?? request.command ?? request.argv?.join(" ") ?? summary;
    return { kind: run ? kind : "", code: reveal(code) };
}

interface Props {
    url: string;
    summary: Api["RunSummary"];
    followed: boolean;
    onChange: () => void;
}

export function RunCard({ url, summary, followed, onChange }: Props): VNode {
    const { status, exit_code, notices, artifacts } = summary;
    const running = status === "running";
    const live = useLiveOutput(url, followed, onChange);
    const polled = running && !(followed && live);
    const trace = useLoad(url, () => get<Api["Run"]>(`${url}?${OUTPUT_LIMITS}`), polled ? 2000 : 0);
    const { data: run, reload } = trace;
    const stale = !!run && run.status !== status;
    const output = (!polled && run?.status === "running" && live) || run;
    const { kind, code } = describe(run, summary.summary);

    useEffect(() => {
        if (stale) reload();
    }, [stale, status, reload]);

    if (status === "awaiting_approval" && run?.approval)
        return <ApprovalCard url={url} approval={run.approval} onChange={onChange} />;
    return (
        <article class="card run" aria-label="Run">
            <header class="actions">
                <Status of={status} />
                <strong>{kind}</strong>
                {status === "failed" && exit_code !== null && <span>Exit code {exit_code}</span>}
                <Timer run={summary} />
                <time dateTime={summary.created_at}>{recently(summary.created_at)}</time>
                {running && (
                    <Button onClick={() => call("POST", `${url}/cancel`).then(onChange)}>
                        Stop
                    </Button>
                )}
            </header>
            <TextBox label="Its code" kind="code" text={code} />
            {trace.problem && <Failure problem={trace.problem} retry={reload} />}
            {output?.stdout && (
                <TextBox label="Output" text={plain(output.stdout)} follow={running} />
            )}
            {output?.stderr && (
                <TextBox label="Errors" kind="errors" text={plain(output.stderr)} follow />
            )}
            {run && <CellResults run={run} />}
            {notices.map(({ detail }) => (
                <Notice key={detail} tone="warn">
                    {sentence(detail)}
                </Notice>
            ))}
            {artifacts.length > 0 && <Artifacts of={artifacts} />}
        </article>
    );
}
