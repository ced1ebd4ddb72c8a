/* noVNC, as a file of its own that is loaded when a desktop is opened. */
export { default } from "@novnc/novnc";
