import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../lib/api";
import { dayStart, duration, moment, reveal, ROLE_NAMES, words } from "../lib/format";
import { useSome } from "../lib/hooks";
import type { Api } from "../lib/types";
import { Button } from "../components/controls";
import { Dialog, DialogButton } from "../components/dialog";
import { SelectField, TextField, type Choice } from "../components/fields";
import { download } from "../components/file";
import { Form, useForm } from "../components/form";
import {
    Card,
    Empty,
    Facts,
    Loaded,
    More,
    Named,
    PageFrame,
    Status,
    Table,
} from "../components/layout";
import { TextBox } from "../components/text";
import { useScope } from "./inspector";

type Filter = Record<string, string | null>;
type AuditRecord = Api["AuditRecord"];

const OUTCOMES: AuditRecord["outcome"][] = [
    "succeeded",
    "failed",
    "refused",
    "denied",
    "running",
    "timed_out",
    "out_of_memory",
    "cancelled",
    "interrupted",
];

function Filters({ onApply }: { onApply: (filter: Filter) => void }): VNode {
    const form = useForm<Filter>({});
    const [all, setAll] = useState(false);

    function apply(values: Filter): Promise<void> {
        onApply({ ...values, since: dayStart(values.since), until: dayStart(values.until, 1) });
        return Promise.resolve();
    }
    return (
        <Form state={form} onSubmit={apply}>
            <div class="filters">
                <SelectField
                    name="kind"
                    label="Kind"
                    choices={[
                        ["", "Any"],
                        ["command", "Commands"],
                        ["change", "Changes and sign-ins"],
                        ["file", "Calls on files"],
                    ]}
                />
                <SelectField
                    name="outcome"
                    label="Outcome"
                    choices={[["", "Any"], ...OUTCOMES.map((it): Choice => [it, words(it)])]}
                />
                <TextField name="user" label="User" />
                <TextField name="since" label="From" type="date" />
                <TextField name="until" label="To" type="date" />
                {all && (
                    <>
                        <TextField name="conversation" label="Conversation" />
                        <TextField name="agent" label="Agent" />
                        <TextField name="config" label="Configuration" />
                        <TextField name="channel" label="Channel" />
                        <TextField name="action" label="Action" placeholder="config.update" />
                        <TextField name="key" label="Key's id" />
                        <TextField name="run" label="Run's id" />
                    </>
                )}
            </div>
            <div class="actions">
                <Button>Apply</Button>
                {!all && (
                    <Button kind="quiet" onClick={() => setAll(true)}>
                        More filters
                    </Button>
                )}
            </div>
        </Form>
    );
}

function Details({ record, onClose }: { record: AuditRecord; onClose: () => void }): VNode {
    const { command, changes, artifacts, duration_ms, id, ...rest } = record;
    const facts = Object.fromEntries(Object.entries(rest).map(([name, it]) => [words(name), it]));
    return (
        <Dialog title={`Record ${id}`} wide onClose={onClose}>
            {command && <TextBox label="Command" kind="code" text={reveal(command)} />}
            <Facts
                of={{
                    ...facts,
                    Duration: duration_ms === null ? null : duration(duration_ms),
                    Artifacts: artifacts?.map((it) => it.name).join(", ") || null,
                }}
            />
            {!!changes && <TextBox label="Changes" text={JSON.stringify(changes, null, 2)} />}
        </Dialog>
    );
}

function row(it: AuditRecord): (VNode | string)[] {
    const role = it.role && ROLE_NAMES[it.role];
    const what = reveal(it.command ?? it.action ?? "").replace(/\s+/g, " ");
    return [
        <time class="unbroken" dateTime={it.created_at}>
            {moment(it.created_at)}
        </time>,
        <Named name={it.user ?? role} note={it.workspace} />,
        <Named name={<code class="clamp">{what}</code>} note={it.conversation ?? it.target} />,
        <Status of={it.outcome} />,
        <DialogButton
            kind="quiet"
            icon="info"
            label={`Details of record ${it.id}`}
            dialog={(close) => <Details record={it} onClose={close} />}
        />,
    ];
}

export function AuditPage(): VNode {
    const [picker, workspace] = useScope();
    const [filter, setFilter] = useState<Filter>({});
    const query = { ...filter, workspace };
    const records = useSome<AuditRecord>(withQuery("/v1/audit", query), 50);
    const exporter = (format: string, label: string): VNode => (
        <Button
            icon="download"
            onClick={() =>
                download(withQuery("/v1/audit/export", { ...query, format }), `audit.${format}`)
            }
        >
            {label}
        </Button>
    );

    function apply(wanted: Filter): void {
        setFilter(wanted);
        records.reload();
    }
    return (
        <PageFrame title="Audit" about="Commands, changes, sign-ins and files." actions={picker}>
            <Card>
                <Filters onApply={apply} />
            </Card>
            <Card
                title="Records"
                about="An export has all that match the filters."
                actions={
                    <>
                        {exporter("csv", "CSV")}
                        {exporter("jsonl", "JSON Lines")}
                    </>
                }
            >
                <Loaded of={records}>
                    {({ items }) => (
                        <Table
                            columns={["When", "Who", "What", "Outcome", ""]}
                            rows={items}
                            id={(it) => it.id}
                            empty={
                                <Empty
                                    icon="audit"
                                    title="No records match"
                                    about="Try fewer filters."
                                />
                            }
                        >
                            {row}
                        </Table>
                    )}
                </Loaded>
                <More of={records} />
            </Card>
        </PageFrame>
    );
}
