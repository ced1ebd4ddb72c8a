import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { getAll, path } from "../lib/api";
import { useAll, useLoad } from "../lib/hooks";
import { useRoute } from "../lib/route";
import type { Api } from "../lib/types";
import { Badge, Card, Empty, Loaded, PageFrame } from "../components/layout";
import { AddSecret, SecretTable } from "../components/secret";
import { NoUser } from "./conversations";

function asKey({ name, hosts }: Api["Secret"]): Api["SkillKeyStatus"] {
    const source = "user_config";
    return { name, hosts, source, set: true, description: null, required: false, declared: false };
}

function OnConfig({ url }: { url: string }): VNode {
    const all = useLoad(url, () =>
        Promise.all([
            getAll<Api["SkillKeys"]>(`${url}/skills`),
            getAll<Api["Secret"]>(`${url}/secrets`),
        ]),
    );
    const general = { url: `${url}/secrets`, onChange: all.reload };

    function skillCard({ name, keys, missing }: Api["SkillKeys"]): VNode {
        const owner = { url: url + path`/skills/${name}/secrets`, onChange: all.reload };
        const actions = (
            <>
                {missing.length > 0 && <Badge tone="warn">Needs a value</Badge>}
                <AddSecret {...owner} />
            </>
        );
        return (
            <Card key={name} title={name} about="Only for this skill." actions={actions}>
                <SecretTable {...owner} keys={keys} own="user_skill" empty="It asks for no keys." />
            </Card>
        );
    }
    return (
        <Loaded of={all}>
            {([skills, secrets]) => (
                <>
                    <Card
                        title="All your runs"
                        about="Any code that you run on this configuration gets these."
                        actions={<AddSecret {...general} />}
                    >
                        <SecretTable
                            {...general}
                            keys={secrets.filter((it) => !it.skill).map(asKey)}
                            own="user_config"
                            empty="You have set none."
                        />
                    </Card>
                    {skills.toSorted((a, b) => b.keys.length - a.keys.length).map(skillCard)}
                </>
            )}
        </Loaded>
    );
}

export function SecretsPage(): VNode {
    const { me, base } = useRoute();
    const configs = useAll<Api["Config"]>(`${base}/configs`);
    const [chosen, setChosen] = useState<string>();
    const usual = configs.data?.find(({ id }) => id !== "system-default") ?? configs.data?.[0];
    const config = chosen ?? usual?.id;
    const { user } = me;

    if (!user) return <NoUser title="My secrets" />;
    const picker = config && (
        <label class="inline">
            Configuration
            <select value={config} onChange={(event) => setChosen(event.currentTarget.value)}>
                {configs.data?.map(({ id, name }) => (
                    <option key={id} value={id}>
                        {name}
                    </option>
                ))}
            </select>
        </label>
    );
    return (
        <PageFrame
            title="My secrets"
            about="Keys that your code and skills use. No page shows a value again."
            actions={picker}
        >
            <Loaded of={configs}>
                {() =>
                    config ? (
                        <OnConfig url={base + path`/users/${user}/configs/${config}`} />
                    ) : (
                        <Empty
                            icon="box"
                            title="This workspace has no configuration"
                            about="Ask a system administrator to add one."
                        />
                    )
                }
            </Loaded>
        </PageFrame>
    );
}
