/* Every page, and who sees it. The API enforces the same; this only spares people refusals. */
import type { VNode } from "preact";
import type { Role } from "../lib/types";
import type { IconName } from "../components/icons";
import { AgentsPage } from "./agents";
import { AuditPage } from "./audit";
import { ConfigsPage } from "./configs";
import { ConversationsPage } from "./conversations";
import { FeaturesPage } from "./features";
import { InspectorPage } from "./inspector";
import { InstallersPage } from "./installers";
import { KeysPage } from "./keys";
import { NetworkPage } from "./network";
import { SecretsPage } from "./secrets";
import { SkillsPage } from "./skills";
import { WorkspacesPage } from "./workspaces";

export interface Entry {
    id: string;
    title: string;
    icon: IconName;
    /* `args` is the rest of the address. */
    Page: (props: { args: string[] }) => VNode;
}

export interface Section {
    title: string;
    roles: Role[];
    /* Whom the others ask. */
    whomToAsk?: string;
    entries: Entry[];
}

export const SECTIONS: Section[] = [
    {
        title: "You",
        roles: ["member", "workspace_admin", "system_admin"],
        entries: [
            { id: "conversations", title: "Conversations", icon: "chat", Page: ConversationsPage },
            { id: "secrets", title: "My secrets", icon: "lock", Page: SecretsPage },
        ],
    },
    {
        title: "Workspace",
        roles: ["workspace_admin", "system_admin"],
        whomToAsk: "a workspace administrator",
        entries: [
            { id: "features", title: "Features", icon: "switch", Page: FeaturesPage },
            { id: "agents", title: "Agents", icon: "agent", Page: AgentsPage },
            { id: "skills", title: "Skills", icon: "skill", Page: SkillsPage },
        ],
    },
    {
        title: "System",
        roles: ["system_admin"],
        whomToAsk: "a system administrator",
        entries: [
            { id: "workspaces", title: "Workspaces", icon: "grid", Page: WorkspacesPage },
            { id: "configs", title: "Configurations", icon: "box", Page: ConfigsPage },
            { id: "network", title: "Network", icon: "globe", Page: NetworkPage },
            { id: "installers", title: "Installer models", icon: "model", Page: InstallersPage },
            { id: "keys", title: "Keys", icon: "key", Page: KeysPage },
            { id: "inspector", title: "Inspector", icon: "chart", Page: InspectorPage },
            { id: "audit", title: "Audit", icon: "audit", Page: AuditPage },
        ],
    },
];
