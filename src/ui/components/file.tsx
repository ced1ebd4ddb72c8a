/* People's and sandboxes' files. They are shown as an image or as text, never as a page. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { embedded, send } from "../lib/api";
import { bytes, fileName } from "../lib/format";
import { useLoad } from "../lib/hooks";
import { Button } from "./controls";
import { Dialog } from "./dialog";
import { Empty, Loaded, Notice } from "./layout";
import { TextBox } from "./text";

export interface RemoteFile {
    name: string;
    url: string;
    size: number;
}

const IMAGE_TYPES = new Map([
    ["png", "image/png"],
    ["jpg", "image/jpeg"],
    ["jpeg", "image/jpeg"],
    ["gif", "image/gif"],
    ["webp", "image/webp"],
    ["svg", "image/svg+xml"],
]);
const MAX_IMAGE_BYTES = 20 << 20;
const MAX_TEXT_BYTES = 256 << 10;

export function imageType({ name, size }: RemoteFile): string | undefined {
    const suffix = name.slice(name.lastIndexOf(".") + 1).toLowerCase();
    return size <= MAX_IMAGE_BYTES ? IMAGE_TYPES.get(suffix) : undefined;
}

/* A data: URL has no origin, so an SVG that is opened in a tab of its own gets nothing of ours. */
async function loadImage(file: RemoteFile): Promise<string> {
    const content = await (await send("GET", file.url)).blob();
    const reader = new FileReader();
    reader.readAsDataURL(new Blob([content], { type: imageType(file) }));
    await new Promise((done) => (reader.onloadend = done));
    return reader.result as string;
}

export function Picture({ file }: { file: RemoteFile }): VNode {
    const image = useLoad(file.url, () => loadImage(file));
    return (
        <Loaded of={image}>
            {(url) => <img class="picture" src={url} alt={fileName(file.name)} />}
        </Loaded>
    );
}

async function loadStart(url: string): Promise<Uint8Array> {
    const reader = (await send("GET", url)).body?.getReader();
    const start = new Uint8Array(MAX_TEXT_BYTES);
    let length = 0;
    while (length < start.length) {
        const piece = (await reader?.read())?.value?.subarray(0, start.length - length);
        if (!piece) break;
        start.set(piece, length);
        length += piece.length;
    }
    await reader?.cancel();
    return start.subarray(0, length);
}

/* UTF-16 by its mark, else UTF-8, else what older spreadsheets save. Null if it is no text. */
function decode(data: Uint8Array): string | null {
    if (data[0] === 0xff && data[1] === 0xfe) return new TextDecoder("utf-16le").decode(data);
    if (data[0] === 0xfe && data[1] === 0xff) return new TextDecoder("utf-16be").decode(data);
    if (data.includes(0) || String.fromCharCode(...data.subarray(0, 5)) === "%PDF-") return null;
    try {
        return new TextDecoder("utf-8", { fatal: true }).decode(data, { stream: true });
    } catch {
        return new TextDecoder("windows-1252").decode(data);
    }
}

function Contents({ file }: { file: RemoteFile }): VNode {
    const text = useLoad(file.url, async () => decode(await loadStart(file.url)));
    return (
        <Loaded of={text}>
            {(shown) =>
                shown === null ? (
                    <Empty icon="file" title="No preview" about="Download this file to open it." />
                ) : (
                    <>
                        <TextBox label="Contents" kind="whole" text={shown} />
                        {file.size > MAX_TEXT_BYTES && (
                            <Notice>This is the first {bytes(MAX_TEXT_BYTES)}.</Notice>
                        )}
                    </>
                )
            }
        </Loaded>
    );
}

/* A link can't carry an embedded panel's token, so there the file is fetched first. */
export async function download(url: string, name: string): Promise<void> {
    const link = document.createElement("a");
    link.download = name.slice(name.lastIndexOf("/") + 1);
    link.href = url;
    if (embedded) {
        const content = await (await send("GET", url)).blob();
        link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
        setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    }
    link.click();
}

export function Download({ file }: { file: RemoteFile }): VNode {
    return (
        <Button
            kind="quiet"
            icon="download"
            label={`Download ${fileName(file.name)}`}
            onClick={() => download(file.url, file.name)}
        />
    );
}

export function Preview({ file, onClose }: { file: RemoteFile; onClose: () => void }): VNode {
    return (
        <Dialog title={fileName(file.name)} wide onClose={onClose}>
            {imageType(file) ? <Picture file={file} /> : <Contents file={file} />}
            <div class="actions end">
                <span class="muted">{bytes(file.size)}</span>
                <Button icon="download" onClick={() => download(file.url, file.name)}>
                    Download
                </Button>
            </div>
        </Dialog>
    );
}

export function FileLink({ file }: { file: RemoteFile }): VNode {
    const [open, setOpen] = useState(false);
    return (
        <>
            <button type="button" class="link file-name" onClick={() => setOpen(true)}>
                {fileName(file.name)}
            </button>
            {open && <Preview file={file} onClose={() => setOpen(false)} />}
        </>
    );
}
