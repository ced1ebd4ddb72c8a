/* What surrounds every page once a person has signed in. */
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { path } from "../lib/api";
import { ROLE_NAMES } from "../lib/format";
import { useAll } from "../lib/hooks";
import { linkTo, RouteContext, useAddress, type Route } from "../lib/route";
import type { Api } from "../lib/types";
import { Button } from "../components/controls";
import { Icon } from "../components/icons";
import { Empty, Loaded, Named, PageFrame } from "../components/layout";
import { ThemeButton } from "../components/theme";
import { SECTIONS } from "./menu";
import { FirstWorkspace } from "./workspaces";

interface Props {
    me: Api["Session"];
    onSignOut: () => Promise<void>;
}

interface NavigationProps extends Props {
    workspaces: Api["Workspace"][];
    workspace: Api["Workspace"];
    page: string;
}

function WorkspacePicker({ me, workspaces, workspace, page }: NavigationProps): VNode {
    if (me.role !== "system_admin")
        return <bdi class="workspace-name">{workspace.name ?? workspace.id}</bdi>;
    return (
        <select
            aria-label="Workspace"
            value={workspace.id}
            onChange={(event) => (location.hash = linkTo(event.currentTarget.value, page))}
        >
            {workspaces.map(({ id, name }) => (
                <option key={id} value={id}>
                    {name ?? id}
                </option>
            ))}
        </select>
    );
}

const ASK = {
    member: "For skills and features, ask a workspace administrator.",
    workspace_admin: "For sandboxes, the network and keys, ask a system administrator.",
};

function Navigation(props: NavigationProps): VNode {
    const { me, workspace, page } = props;
    const [open, setOpen] = useState(false);
    useEffect(() => setOpen(false), [page, workspace.id]);

    return (
        <aside class={open ? "side open" : "side"}>
            <div class="brand">
                <img src="/ui/icon.svg" alt="" width="26" height="26" />
                Alcove
                <button
                    class="button quiet square"
                    aria-label="Menu"
                    aria-expanded={open}
                    onClick={() => setOpen(!open)}
                >
                    <Icon name={open ? "close" : "menu"} />
                </button>
            </div>
            <WorkspacePicker {...props} />
            <nav aria-label="Pages" onClick={() => setOpen(false)}>
                {SECTIONS.filter(({ roles }) => roles.includes(me.role)).map((section) => (
                    <div key={section.title} role="group" aria-label={section.title}>
                        <p aria-hidden="true">{section.title}</p>
                        {section.entries.map(({ id, title, icon }) => (
                            <a
                                key={id}
                                href={linkTo(workspace.id, id)}
                                aria-current={id === page ? "page" : undefined}
                            >
                                <Icon name={icon} />
                                {title}
                            </a>
                        ))}
                    </div>
                ))}
            </nav>
            {(me.role === "member" || me.role === "workspace_admin") && (
                <p class="help">{ASK[me.role]}</p>
            )}
            <div class="me">
                <Named name={me.user ?? "Signed in"} note={ROLE_NAMES[me.role]} />
                <ThemeButton />
                <Button kind="quiet" icon="leave" label="Sign out" onClick={props.onSignOut} />
            </div>
        </aside>
    );
}

function Missing({ about }: { about: string }): VNode {
    return (
        <PageFrame title="Not found">
            <Empty icon="info" title="There is nothing here" about={about} />
        </PageFrame>
    );
}

function Content({ me, page, args }: { me: Api["Session"]; page: string; args: string[] }): VNode {
    const section = SECTIONS.find(({ entries }) => entries.some(({ id }) => id === page));
    const entry = section?.entries.find(({ id }) => id === page);

    if (!section || !entry) return <Missing about="Choose a page from the menu." />;
    if (section.roles.includes(me.role)) return <entry.Page args={args} />;
    return (
        <PageFrame title={entry.title}>
            <Empty
                icon="lock"
                title="This page is for administrators"
                about={`To see or change something here, ask ${section.whomToAsk ?? ""}.`}
            />
        </PageFrame>
    );
}

function WorkspaceLayout(
    props: Props & { workspaces: Api["Workspace"][]; reload: () => void },
): VNode {
    const { me, workspaces } = props;
    const home = me.role === "workspace_admin" && !me.user ? "skills" : "conversations";
    const [, named, page = home, ...args] = useAddress().parts;
    const find = (wanted?: string): Api["Workspace"] | undefined =>
        workspaces.find(({ id }) => id === wanted);
    const workspace = find(named) ?? find("default") ?? workspaces[0];
    const main = useRef<HTMLElement>(null);
    const where = JSON.stringify([workspace?.id, page, args]);

    useEffect(() => {
        scrollTo(0, 0);
        main.current?.focus({ preventScroll: true });
    }, [where]);

    if (!workspace) return <FirstWorkspace onMade={props.reload} />;
    const route: Route = {
        me,
        workspace,
        workspaces,
        base: path`/v1/workspaces/${workspace.id}`,
        link: (...parts) => linkTo(workspace.id, ...parts),
        go: (...parts) => (location.hash = linkTo(workspace.id, ...parts)),
        reloadWorkspaces: props.reload,
    };
    return (
        <RouteContext.Provider value={route}>
            <div class="shell">
                <button class="button skip" onClick={() => main.current?.focus()}>
                    Skip to the page
                </button>
                <Navigation {...props} workspace={workspace} page={page} />
                <main ref={main} tabIndex={-1}>
                    {named && !find(named) ? (
                        <Missing about="That workspace doesn't exist, or is not yours." />
                    ) : (
                        <Content key={where} me={me} page={page} args={args} />
                    )}
                </main>
            </div>
        </RouteContext.Provider>
    );
}

export function AppLayout(props: Props): VNode {
    const workspaces = useAll<Api["Workspace"]>("/v1/workspaces");
    return (
        <Loaded of={workspaces}>
            {(all) => <WorkspaceLayout {...props} workspaces={all} reload={workspaces.reload} />}
        </Loaded>
    );
}
