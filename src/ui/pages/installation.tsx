/* One skill on one configuration. */
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { call, events, path } from "../lib/api";
import { bytes, plain, sentence } from "../lib/format";
import { useAll } from "../lib/hooks";
import { useRoute } from "../lib/route";
import type { Api } from "../lib/types";
import { Button, Switch } from "../components/controls";
import { FormDialog, DialogButton, Remove } from "../components/dialog";
import { LinesField, ListField, SelectField, TextField, type Choice } from "../components/fields";
import { useForm } from "../components/form";
import { Badge, Card, Loaded, Notice, Status } from "../components/layout";
import { AddSecret, SecretTable } from "../components/secret";
import { append, TextBox } from "../components/text";

interface Shared {
    url: string;
    installed?: Api["Installation"];
    onChange: () => void;
}

function InstallDialog(
    props: Shared & { action: string; version: number; onClose: () => void },
): VNode {
    const { url, installed, action, version } = props;
    const models = useAll<Api["InstallerModel"]>(`${useRoute().base}/installer-models`).data;
    const form = useForm({
        packages: installed?.packages,
        installer_model: installed?.installer_model,
        guidance: installed?.guidance,
    });

    async function install(values: typeof form.values): Promise<void> {
        const { packages, installer_model, guidance } = values;
        const wishes = installer_model ? { installer_model, guidance } : {};
        await call("PUT", url, { ...wishes, packages, version, enabled: installed?.enabled });
        props.onChange();
    }
    return (
        <FormDialog
            title={`${action}: version ${version}`}
            form={form}
            action={action}
            onSubmit={install}
            onClose={props.onClose}
        >
            <LinesField
                name="packages.pip"
                label="Python packages"
                rows={2}
                help="What the skill needs but does not declare, one on each line: `PyYAML>=6`."
            />
            <LinesField name="packages.npm" label="Node packages" rows={2} />
            <ListField name="packages.apt" label="Debian packages" rows={2} />
            <SelectField
                name="installer_model"
                label="Installer model"
                help={
                    models?.length === 0
                        ? "A system administrator can add a model that reads a skill and follows your guidance."
                        : "A model reads the skill, and installs what its instructions ask for."
                }
                choices={[
                    ["", "None: install what the skill declares"],
                    ...(models ?? []).map(({ id }): Choice => [id, id]),
                ]}
            />
            <TextField
                name="guidance"
                label="Guidance"
                rows={4}
                disabled={!form.values.installer_model}
                help="What the model should know, such as why the last attempt failed."
            />
        </FormDialog>
    );
}

function Log({ url, onChange }: Shared): VNode {
    const [text, setText] = useState("");
    useEffect(() => {
        const leaving = new AbortController();
        async function follow(): Promise<void> {
            for await (const event of events("GET", `${url}/log`, undefined, leaving.signal)) {
                if (event.name === "result") return onChange();
                setText((last) => append(last, (event.data as Api["InstallLog"]).text));
            }
        }
        follow().catch(() => setText((last) => `${last}\n[The log was cut off. Open it again.]`));
        return () => leaving.abort();
    }, [url, onChange]);
    return <TextBox label="Install log" text={plain(text) || "Waiting for the log…"} follow />;
}

function SharedValues({ url }: { url: string }): VNode {
    const keys = useAll<Api["SkillKeyStatus"]>(url);
    const owner = { url, onChange: keys.reload };
    return (
        <div class="stack part">
            <div class="heading">
                <div>
                    <h3>Shared values</h3>
                    <p class="help">
                        Everybody's runs of the skill get these, unless they set their own.
                    </p>
                </div>
                <AddSecret {...owner} />
            </div>
            <Loaded of={keys}>
                {(all) => (
                    <SecretTable
                        {...owner}
                        keys={all}
                        own="workspace"
                        empty="It asks for no keys."
                    />
                )}
            </Loaded>
        </div>
    );
}

function Actions(props: Shared & { skill: Api["Skill"] }): VNode {
    const { url, installed, skill, onChange } = props;
    const offer = (action: string, version: number, kind?: "primary"): VNode => (
        <DialogButton
            key={action}
            kind={kind}
            dialog={(close) => (
                <InstallDialog {...props} action={action} version={version} onClose={close} />
            )}
        >
            {action}
        </DialogButton>
    );
    if (!installed) return offer("Install", skill.version, "primary");
    if (installed.status === "installing")
        return <Button onClick={() => call("POST", `${url}/stop`).then(onChange)}>Stop</Button>;
    return (
        <>
            {installed.version < skill.version && offer("Upgrade", skill.version, "primary")}
            {offer("Reinstall", installed.version)}
            <Remove
                action="Uninstall"
                what={skill.name}
                onConfirm={() => call("DELETE", url).then(onChange)}
            >
                Conversations on this configuration lose it, and every value that was set for it is
                removed.
            </Remove>
        </>
    );
}

/* A reason names the API's fields. */
function inFormsWords(reason: string): string {
    const kinds: Record<string, string> = { pip: "Python", npm: "Node", apt: "Debian" };
    return reason.replace(
        / to packages\.(pip|npm|apt)\b/g,
        (_, manager: string) => ` under “${kinds[manager]} packages” when you reinstall`,
    );
}

function Details(props: Shared & { installed: Api["Installation"] }): VNode {
    const { url, installed, onChange } = props;
    const { status, reason, started_at, active_version } = installed;
    const [requested, setRequested] = useState<boolean>();
    const logShown = requested ?? status !== "ready";
    useEffect(() => {
        if (status === "installing") setRequested(true);
    }, [status]);
    return (
        <>
            {reason && <Notice tone="bad">{sentence(inFormsWords(reason))}</Notice>}
            {installed.files_lost && <Notice tone="bad">Its files are lost. Reinstall it.</Notice>}
            <div>
                <button
                    class="link"
                    aria-expanded={logShown}
                    onClick={() => setRequested(!logShown)}
                >
                    {logShown ? "Hide the log" : "Show the log"}
                </button>
            </div>
            {logShown && <Log key={started_at} {...props} />}
            {active_version && (
                <>
                    <div class="part">
                        <Switch
                            label="Enabled"
                            help="While it is off, agents don't have it. Its files and values stay."
                            on={installed.enabled}
                            onChange={(enabled) => call("PATCH", url, { enabled }).then(onChange)}
                        />
                    </div>
                    <SharedValues key={active_version} url={`${url}/secrets`} />
                </>
            )}
        </>
    );
}

export function Installation(
    props: Omit<Shared, "url"> & { skill: Api["Skill"]; config: Api["Config"] },
): VNode {
    const { skill, config, installed } = props;
    const url = useRoute().base + path`/configs/${config.id}/skills/${skill.name}`;
    const serving = installed?.active_version;
    return (
        <Card
            title={config.name}
            about={serving && `Version ${serving} is in use, ${bytes(installed.size ?? 0)}`}
            actions={
                <>
                    {installed ? <Status of={installed.status} /> : <Badge>Not installed</Badge>}
                    <Actions {...props} url={url} />
                </>
            }
        >
            {installed && <Details {...props} installed={installed} url={url} />}
        </Card>
    );
}
