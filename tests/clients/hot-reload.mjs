// Opens Vite's page in Chromium, has a run change its script, and reports what the page showed.
import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";

const { url, runs, key } = JSON.parse(readFileSync(0, "utf8"));
const browser = await chromium.launch({
  executablePath: "/usr/bin/chromium",
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE *.localhost"],
});
const page = await browser.newPage();
const connected = page.waitForEvent("console", (line) => line.text().includes("[vite] connected"));
await page.goto(url);
await connected;
const shown = [await page.textContent("p")];
await page.evaluate(() => (globalThis.wasNotReloaded = true));

await fetch(runs, {
  method: "POST",
  headers: { Authorization: `Bearer ${key}` },
  body: JSON.stringify({ command: "sed -i s/before/after/ word.js" }),
});
shown.push(await page.getByText("after").textContent());
const kept = await page.evaluate(() => globalThis.wasNotReloaded);
await browser.close();
console.log(JSON.stringify({ shown, kept }));
