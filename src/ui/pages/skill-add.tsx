import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { asProblem, call, ONLY_IF_NEW, Problem, withQuery } from "../lib/api";
import { useRoute } from "../lib/route";
import { useLanguages } from "../lib/schema";
import type { Api } from "../lib/types";
import { Tabs } from "../components/controls";
import { FormDialog } from "../components/dialog";
import {
    FileField,
    ListField,
    RowsField,
    SelectField,
    SwitchField,
    TextField,
} from "../components/fields";
import { required, useForm } from "../components/form";
import { toast } from "../components/toast";

type SourceKind = "link" | "zip" | "form";
type Offer = { name: string; path: string };

type Values = Api["SkillSourceInput"] & {
    archive?: File;
    requirements?: string | null;
};

function ScriptFields({ at }: { at: string }): VNode {
    const languages = useLanguages();
    return (
        <>
            <TextField name={`${at}.name`} label="Script name" />
            <SelectField name={`${at}.language`} label="Language" choices={languages} />
            <TextField name={`${at}.description`} label="What it does" rows={1} />
            <TextField name={`${at}.code`} label="Code" rows={6} mono />
        </>
    );
}

function FormFields(): VNode {
    return (
        <>
            <TextField name="name" label="Name" />
            <TextField
                name="description"
                label="Description"
                rows={2}
                help="What it does, and when to use it. The model chooses by this."
            />
            <TextField
                name="instructions"
                label="Instructions"
                rows={4}
                help="What the model should do, in Markdown."
            />
            <RowsField name="scripts" label="Scripts" noun="script" blank={{ language: "python" }}>
                {(at) => <ScriptFields at={at} />}
            </RowsField>
            <RowsField name="keys" label="Keys that it needs" noun="key" blank={{ required: true }}>
                {(at) => (
                    <>
                        <TextField name={`${at}.name`} label="Variable" mono />
                        <TextField name={`${at}.description`} label="Where to get it" />
                        <SwitchField name={`${at}.required`} label="Required" />
                    </>
                )}
            </RowsField>
            <div class="columns">
                <TextField
                    name="requirements"
                    label="Python packages"
                    rows={2}
                    mono
                    help="As in `requirements.txt`."
                />
                <ListField name="packages" label="Debian packages" rows={2} help="One a line." />
            </div>
        </>
    );
}

function bodyOf(way: SourceKind, values: Values): unknown {
    const { archive, url, skill, requirements, ...described } = values;
    if (way === "link") return { url: required("url", url?.trim()), skill };
    if (way === "zip" && !archive) throw new Problem("invalid_field", "choose a file", "archive");
    if (way === "zip") return archive;
    return { ...described, files: requirements ? { "requirements.txt": requirements } : null };
}

interface Props {
    /* Whether it may become a new version of one that is there. */
    replaces?: boolean;
    onAdded: (skill: Api["Skill"]) => void;
    onClose: () => void;
}

export function AddSkill({ replaces, onAdded, onClose }: Props): VNode {
    const { base } = useRoute();
    const [way, setWay] = useState<SourceKind>("link");
    const [choice, setChoice] = useState<{ source: unknown; offers: Offer[] }>();
    const form = useForm<Values>({});
    const source = { link: form.values.url, zip: form.values.archive, form: "" }[way];
    const offers = choice?.source === source ? choice?.offers : undefined;

    function explain(error: unknown): never {
        const { code, members } = asProblem(error);
        const found = members.choices as Offer[] | undefined;
        if (code === "already_exists")
            throw new Problem(code, "A skill has this name. Open it to add a new version.");
        if (!found) throw error;
        setChoice({ source, offers: found });
        form.set("skill", found[0]?.path);
        throw new Problem(code, "There are several skills in it. Choose one.", "skill");
    }
    async function add(values: Values): Promise<void> {
        const skill = offers && values.skill;
        const url = withQuery(`${base}/skills`, { skill: way === "zip" ? skill : null });
        const body = bodyOf(way, { ...values, skill });
        const options = replaces ? {} : ONLY_IF_NEW;
        const added = await call<Api["Skill"]>("POST", url, body, options).catch(explain);
        toast(`Version ${added.version} of ${added.name} is in the catalogue.`);
        onAdded(added);
    }
    return (
        <FormDialog
            title={replaces ? "Add a new version" : "Add a skill"}
            wide
            form={form}
            action="Add"
            onSubmit={add}
            onClose={onClose}
        >
            <Tabs
                label="Source"
                look="pills"
                chosen={way}
                onChoose={setWay}
                tabs={[
                    { id: "link", label: "From a link" },
                    { id: "zip", label: "From a zip" },
                    { id: "form", label: "Write one" },
                ]}
            />
            {way === "link" && (
                <TextField
                    name="url"
                    label="Link"
                    placeholder="https://github.com/…"
                    help="A public repository, folder or SKILL.md on GitHub or GitLab, a page of ClawHub or skills.sh, or an archive."
                />
            )}
            {way === "zip" && (
                <FileField name="archive" label="Archive" help="A zip or tar with a SKILL.md." />
            )}
            {way === "form" && <FormFields />}
            {offers && (
                <SelectField
                    name="skill"
                    label="Skill"
                    choices={offers.map((it) => [it.path, `${it.name} (${it.path})`])}
                />
            )}
        </FormDialog>
    );
}
