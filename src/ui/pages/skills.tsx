import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { getAll, path } from "../lib/api";
import { useLoad } from "../lib/hooks";
import { useRoute } from "../lib/route";
import type { Api } from "../lib/types";
import { DialogButton } from "../components/dialog";
import { Badge, Card, Empty, Loaded, PageFrame } from "../components/layout";
import { SkillPage } from "./skill";
import { AddSkill } from "./skill-add";

interface Catalogue {
    skills: Api["Skill"][];
    installed: Api["Installation"][];
}

async function loadCatalogue(base: string): Promise<Catalogue> {
    const [skills, configs] = await Promise.all([
        getAll<Api["Skill"]>(`${base}/skills`),
        getAll<Api["Config"]>(`${base}/configs`),
    ]);
    const lists = configs.map(({ id }) =>
        getAll<Api["Installation"]>(base + path`/configs/${id}/skills`),
    );
    return { skills, installed: (await Promise.all(lists)).flat() };
}

function InstallStatus({ of }: { of: Api["Installation"][] }): VNode {
    if (of.length === 0) return <Badge>Not installed</Badge>;
    if (of.some((it) => it.status === "installing")) return <Badge tone="busy">Installing</Badge>;
    if (of.some((it) => it.status === "failed")) return <Badge tone="bad">Failed</Badge>;
    if (of.some((it) => it.active_version !== it.latest_version))
        return <Badge tone="warn">Upgrade available</Badge>;
    return of.some((it) => it.enabled) ? <Badge tone="good">Ready</Badge> : <Badge>Disabled</Badge>;
}

function Cards({ skills, installed }: Catalogue): VNode {
    const { link } = useRoute();
    const [search, setSearch] = useState("");
    const found = skills.filter((it) =>
        `${it.name} ${it.title} ${it.description}`.toLowerCase().includes(search.toLowerCase()),
    );
    if (skills.length === 0)
        return (
            <Card>
                <Empty
                    icon="skill"
                    title="No skills yet"
                    about="Add one from a link or a zip, or write one in a form. Then install it on a configuration."
                />
            </Card>
        );
    return (
        <>
            <input
                type="search"
                aria-label="Search the skills"
                placeholder="Search the skills"
                onInput={(event) => setSearch(event.currentTarget.value.trim())}
            />
            {found.length === 0 && <p class="muted">No skill matches.</p>}
            <div class="grid">
                {found.map(({ name, title, description, version }) => (
                    <section key={name} class="card">
                        <h2>
                            <a href={link("skills", name)}>{title}</a>
                        </h2>
                        <p class="muted clamp">{description}</p>
                        <div class="actions foot">
                            <InstallStatus of={installed.filter((it) => it.name === name)} />
                            <span class="help">Version {version}</span>
                        </div>
                    </section>
                ))}
            </div>
        </>
    );
}

function List(): VNode {
    const { base, go } = useRoute();
    const catalogue = useLoad(base, () => loadCatalogue(base));
    const add = (close: () => void): VNode => (
        <AddSkill onAdded={(skill) => go("skills", skill.name)} onClose={close} />
    );
    return (
        <PageFrame
            title="Skills"
            about="Instructions and scripts that agents use for a task."
            actions={
                <DialogButton kind="primary" icon="plus" dialog={add}>
                    Add a skill
                </DialogButton>
            }
        >
            <Loaded of={catalogue}>{(it) => <Cards {...it} />}</Loaded>
        </PageFrame>
    );
}

export function SkillsPage({ args: [name] }: { args: string[] }): VNode {
    return name ? <SkillPage name={name} /> : <List />;
}
