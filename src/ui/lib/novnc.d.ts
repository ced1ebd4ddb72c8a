/* The part of noVNC that the pages use. Its package has no types. */
declare module "@novnc/novnc" {
    export default class RFB extends EventTarget {
        constructor(target: HTMLElement, url: string);
        scaleViewport: boolean;
        background: string;
        disconnect(): void;
        focus(): void;
    }
}
