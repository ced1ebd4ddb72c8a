/* Modal dialogs. The browser's own element keeps the focus inside, and closes on Escape. */
import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./controls";
import { Form, useForm, type FormState } from "./form";

interface DialogProps {
    title: string;
    wide?: boolean;
    onClose: () => void;
    children?: ComponentChildren;
}

export function Dialog({ title, wide, onClose, children }: DialogProps): VNode {
    const element = useRef<HTMLDialogElement>(null);
    const id = useId();

    useLayoutEffect(() => {
        const dialog = element.current;
        const opener = document.activeElement as HTMLElement | null;
        dialog?.showModal();
        dialog?.querySelector<HTMLElement>("input:enabled, select:enabled, textarea")?.focus();
        return () => {
            dialog?.close();
            opener?.focus();
        };
    }, []);

    return (
        <dialog
            ref={element}
            class={wide ? "wide" : ""}
            aria-labelledby={id}
            onCancel={(event) => event.target === element.current && onClose()}
        >
            <div class="heading">
                <h2 id={id}>{title}</h2>
                <Button kind="quiet" icon="close" label="Close" onClick={onClose} />
            </div>
            {children}
        </dialog>
    );
}

interface FormDialogProps<T> extends DialogProps {
    form: FormState<T>;
    action: string;
    danger?: boolean;
    /* The dialog closes when this succeeds. */
    onSubmit: (values: T) => Promise<unknown>;
}

export function FormDialog<T>(props: FormDialogProps<T>): VNode {
    const { form, onClose } = props;
    return (
        <Dialog title={props.title} wide={props.wide} onClose={onClose}>
            <Form state={form} onSubmit={(values) => props.onSubmit(values).then(onClose)}>
                {props.children}
                <div class="actions end">
                    <Button onClick={onClose}>Cancel</Button>
                    <Button kind={props.danger ? "danger" : "primary"} busy={form.busy}>
                        {props.action}
                    </Button>
                </div>
            </Form>
        </Dialog>
    );
}

interface Question {
    title: string;
    action: string;
    onConfirm: () => Promise<unknown>;
    children: ComponentChildren;
}

export function Confirm(props: Question & { onClose: () => void }): VNode {
    const form = useForm({});
    return (
        <FormDialog {...props} form={form} danger onSubmit={props.onConfirm}>
            <p>{props.children}</p>
        </FormDialog>
    );
}

/* A button that opens a dialog. */
export function DialogButton(
    props: Omit<Parameters<typeof Button>[0], "onClick"> & {
        dialog: (close: () => void) => ComponentChildren;
    },
): VNode {
    const [open, setOpen] = useState(false);
    return (
        <>
            <Button {...props} onClick={() => setOpen(true)} />
            {open && props.dialog(() => setOpen(false))}
        </>
    );
}

/* A bin that asks first. */
export function Remove(props: Omit<Question, "title"> & { what: string }): VNode {
    const label = `${props.action} ${props.what}`;
    return (
        <DialogButton
            kind="quiet"
            icon="trash"
            label={label}
            dialog={(close) => <Confirm {...props} title={`${label}?`} onClose={close} />}
        />
    );
}
