import type { ComponentChildren, VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { asProblem, call, filePath, hasCode, ONLY_IF_NEW, path } from "../lib/api";
import { bytes, fileName, moment, sentence } from "../lib/format";
import type { Listing } from "../lib/hooks";
import type { Api } from "../lib/types";
import { Button, Tabs } from "../components/controls";
import { Confirm, Remove } from "../components/dialog";
import { Download, FileLink, type RemoteFile } from "../components/file";
import { Icon } from "../components/icons";
import { Empty, Loaded, More, Notice, Table, Waiting } from "../components/layout";
import { useListing } from "./listing";
import type { PaneProps } from "./panel";

const STEP = 200;
const EVERY_MS = 3000;

interface FileTableProps<T> {
    of: Listing<T>;
    id: (item: T) => string;
    empty: VNode;
    children: (item: T) => ComponentChildren[];
}

function FileTable<T>({ of, ...table }: FileTableProps<T>): VNode {
    return (
        <>
            <Loaded of={of}>
                {({ items }) => (
                    <Table columns={["Name", "Size", "Changed", ""]} rows={items} {...table} />
                )}
            </Loaded>
            <More of={of} />
        </>
    );
}

function fileRow(file: RemoteFile, time: string, extra?: VNode): ComponentChildren[] {
    return [
        <span class="with-icon">
            <Icon name="file" />
            <FileLink file={file} />
        </span>,
        bytes(file.size),
        moment(time),
        <>
            <Download file={file} />
            {extra}
        </>,
    ];
}

function DropZone({ onFiles }: { onFiles: (files: File[]) => Promise<void> }): VNode {
    const input = useRef<HTMLInputElement>(null);
    function drop(event: DragEvent): void {
        event.preventDefault();
        void onFiles([...(event.dataTransfer?.files ?? [])]);
    }
    function choose(chooser: HTMLInputElement): void {
        void onFiles([...(chooser.files ?? [])]);
        chooser.value = "";
    }
    return (
        <div class="drop" onDragOver={(event) => event.preventDefault()} onDrop={drop}>
            <input
                ref={input}
                type="file"
                multiple
                hidden
                onChange={(event) => choose(event.currentTarget)}
            />
            <Button icon="upload" onClick={() => input.current?.click()}>
                Upload files
            </Button>
            <span class="muted">
                or drop them here. Code finds them in <code>uploads/</code>.
            </span>
        </div>
    );
}

function Uploader({ url, onChange }: { url: string; onChange: () => void }): VNode {
    const [sending, setSending] = useState<string>();
    const [failures, setFailures] = useState<string[]>([]);
    const [[clash, ...clashes], setClashes] = useState<File[]>([]);
    const put = (file: File, options = {}): Promise<void> =>
        call("PUT", url + path`/${file.name}`, file, options).then(onChange);

    async function upload(files: File[]): Promise<void> {
        setFailures([]);
        for (const file of files) {
            setSending(fileName(file.name));
            await put(file, ONLY_IF_NEW).catch((error: unknown) => {
                const said = `${fileName(file.name)}: ${sentence(asProblem(error).message)}`;
                if (hasCode(error, "already_exists")) setClashes((last) => [...last, file]);
                else setFailures((last) => [...last, said]);
            });
        }
        setSending(undefined);
    }
    return (
        <>
            <DropZone onFiles={upload} />
            {sending && <Waiting>{`Uploading ${sending}…`}</Waiting>}
            {failures.map((failure) => (
                <Notice key={failure} tone="bad">
                    {failure}
                </Notice>
            ))}
            {clash && !sending && (
                <Confirm
                    key={clash.name}
                    title={`Replace ${fileName(clash.name)}?`}
                    action="Replace"
                    onConfirm={() => put(clash)}
                    onClose={() => setClashes(clashes)}
                >
                    A file of this name has been uploaded before.
                </Confirm>
            )}
        </>
    );
}

function Uploads({ url, shown }: PaneProps): VNode {
    const all = `${url}/attachments`;
    const list = useListing<Api["Attachment"]>(all, STEP, shown ? EVERY_MS : 0);
    function row({ name, size, created_at }: Api["Attachment"]): ComponentChildren[] {
        const file = { name, size, url: all + path`/${name}` };
        return fileRow(
            file,
            created_at,
            <Remove
                action="Delete"
                what={fileName(name)}
                onConfirm={() => call("DELETE", file.url).then(list.reload)}
            >
                It is removed from the sandbox too.
            </Remove>,
        );
    }
    return (
        <>
            <Uploader url={all} onChange={list.reload} />
            <FileTable
                of={list}
                id={(it) => it.name}
                empty={
                    <Empty
                        icon="upload"
                        title="No uploads"
                        about="Give the conversation files to work on."
                    />
                }
            >
                {row}
            </FileTable>
        </>
    );
}

function Outputs({ url, shown }: PaneProps): VNode {
    const list = useListing<Api["Artifact"]>(`${url}/artifacts`, STEP, shown ? EVERY_MS : 0);
    return (
        <FileTable
            of={list}
            id={(it) => it.id}
            empty={
                <Empty
                    icon="file"
                    title="No outputs"
                    about="Files that code saves in outputs/ are kept here."
                />
            }
        >
            {({ id, name, size, created_at }) =>
                fileRow({ name, size, url: `${url}/artifacts/${id}` }, created_at)
            }
        </FileTable>
    );
}

/* Listing wakes the sandbox, so this one is not polled. */
function Browser({ url }: PaneProps): VNode {
    const [trail, setTrail] = useState<string[]>([]);
    const at = (parts: string[]): string => `${url}/files/${filePath(parts.join("/"))}`;
    const list = useListing<Api["File"]>(at(trail), STEP);

    function row({ name, type, size, modified_at }: Api["File"]): ComponentChildren[] {
        const inside = [...trail, name];
        if (type !== "folder") return fileRow({ name, size, url: at(inside) }, modified_at);
        const opener = (
            <span class="with-icon">
                <Icon name="folder" />
                <button class="link file-name" onClick={() => setTrail(inside)}>
                    {fileName(name)}
                </button>
            </span>
        );
        return [opener, null, moment(modified_at), ""];
    }
    return (
        <>
            <div class="heading">
                <nav class="trail" aria-label="Folder">
                    {["workspace", ...trail].map((name, depth) => (
                        <button
                            key={depth}
                            class="link"
                            onClick={() => setTrail(trail.slice(0, depth))}
                        >
                            {fileName(name)}
                        </button>
                    ))}
                </nav>
                <Button onClick={list.reload}>Refresh</Button>
            </div>
            <FileTable
                of={list}
                id={(it) => it.name}
                empty={<Empty icon="folder" title="This folder is empty" />}
            >
                {row}
            </FileTable>
        </>
    );
}

const VIEWS = { uploads: Uploads, outputs: Outputs, all: Browser };

export function Files(props: PaneProps): VNode {
    const [view, setView] = useState<keyof typeof VIEWS>("uploads");
    const View = VIEWS[view];
    return (
        <section class="card">
            <Tabs
                label="Files"
                look="pills"
                chosen={view}
                onChoose={setView}
                tabs={[
                    { id: "uploads", label: "Uploads" },
                    { id: "outputs", label: "Outputs" },
                    { id: "all", label: "All files" },
                ]}
            />
            <View {...props} />
        </section>
    );
}
