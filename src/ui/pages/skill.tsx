import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, filePath, path } from "../lib/api";
import { bytes, count, fileName, moment, sentence } from "../lib/format";
import { useAll, useGet, useSome } from "../lib/hooks";
import { useRoute } from "../lib/route";
import type { Api } from "../lib/types";
import { Tabs } from "../components/controls";
import { DialogButton, Remove } from "../components/dialog";
import { Download, FileLink } from "../components/file";
import { Card, Empty, Loaded, More, Named, Notice, PageFrame, Table } from "../components/layout";
import { Installation } from "./installation";
import { AddSkill } from "./skill-add";

function Installations({ skill }: { skill: Api["Skill"] }): VNode {
    const { base, me, link } = useRoute();
    const configs = useAll<Api["Config"]>(`${base}/configs`);
    const installed = useAll<Api["Installation"]>(
        base + path`/skills/${skill.name}/installations`,
        3000,
    );
    const own = configs.data?.filter(({ id }) => id !== "system-default");

    if (own?.length === 0)
        return (
            <Card>
                <Empty
                    icon="box"
                    title="There is no configuration to install it on"
                    about="The system default takes no skills. A system administrator can add a configuration."
                    actions={
                        me.role === "system_admin" && <a href={link("configs")}>Configurations</a>
                    }
                />
            </Card>
        );
    return (
        <Loaded of={configs.problem ? { ...configs, data: undefined } : installed}>
            {(all) =>
                own?.map((config) => (
                    <Installation
                        key={config.id}
                        skill={skill}
                        config={config}
                        installed={all.find((it) => it.config === config.id)}
                        onChange={installed.reload}
                    />
                ))
            }
        </Loaded>
    );
}

function Files({ url }: { url: string }): VNode {
    const files = useSome<Api["SkillFile"]>(`${url}/files`, 200);
    function row({ path: name, size, link }: Api["SkillFile"]): (VNode | string | null)[] {
        const file = { name, size, url: `${url}/files/${filePath(name)}` };
        if (link) return [fileName(`${name} → ${link}`), null, ""];
        return [<FileLink file={file} />, bytes(size), <Download file={file} />];
    }
    return (
        <Card>
            <Loaded of={files}>
                {({ items }) => (
                    <Table columns={["File", "Size", ""]} rows={items} id={(it) => it.path}>
                        {row}
                    </Table>
                )}
            </Loaded>
            <More of={files} />
        </Card>
    );
}

function Versions({ url }: { url: string }): VNode {
    const versions = useAll<Api["SkillVersion"]>(`${url}/versions`);
    return (
        <Card>
            <Loaded of={versions}>
                {(all) => (
                    <Table
                        columns={["Version", "Contents", "Added"]}
                        rows={all}
                        id={(it) => it.version}
                    >
                        {(it) => [
                            <Named name={`Version ${it.version}`} note={it.source} />,
                            `${count(it.file_count, "file")}, ${bytes(it.size)}`,
                            moment(it.created_at),
                        ]}
                    </Table>
                )}
            </Loaded>
        </Card>
    );
}

export function SkillPage({ name }: { name: string }): VNode {
    const { base, link, go } = useRoute();
    const url = base + path`/skills/${name}`;
    const skill = useGet<Api["Skill"]>(url);
    const [tab, setTab] = useState("installations");

    function added(newer: Api["Skill"]): void {
        skill.reload();
        go("skills", newer.name);
    }
    const actions = skill.data && (
        <>
            <DialogButton
                icon="upload"
                dialog={(close) => <AddSkill replaces onAdded={added} onClose={close} />}
            >
                New version
            </DialogButton>
            <Remove
                action="Remove"
                what={name}
                onConfirm={() => call("DELETE", url).then(() => go("skills"))}
            >
                Every version leaves the catalogue. It must be uninstalled first.
            </Remove>
        </>
    );
    return (
        <PageFrame
            title={skill.data?.title ?? name}
            about={skill.data?.description}
            back={{ href: link("skills"), label: "Skills" }}
            actions={actions}
        >
            <Loaded of={skill}>
                {(it) => (
                    <>
                        {it.warnings.map(({ detail }) => (
                            <Notice key={detail} tone="warn">
                                {sentence(detail)}
                            </Notice>
                        ))}
                        <Tabs
                            label="Skill"
                            chosen={tab}
                            onChoose={setTab}
                            tabs={[
                                { id: "installations", label: "Installations" },
                                { id: "files", label: "Files" },
                                { id: "versions", label: "Versions" },
                            ]}
                        />
                        <div key={it.version} class="stack" role="tabpanel">
                            {tab === "installations" && <Installations skill={it} />}
                            {tab === "files" && <Files url={url} />}
                            {tab === "versions" && <Versions url={url} />}
                        </div>
                    </>
                )}
            </Loaded>
        </PageFrame>
    );
}
