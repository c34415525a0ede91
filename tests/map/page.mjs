// Uses the map as a person would, in headless Chromium. `.ci/map` runs this.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { after, test } from "node:test";

const puppeteer = createRequire(import.meta.url)("puppeteer-core");
const browser = await puppeteer.launch({ executablePath: "/usr/bin/chromium", args: ["--no-sandbox"] });
after(() => browser.close());

const DESKTOP = { width: 1200, height: 720 };
const PHONE = { width: 390, height: 780, isMobile: true, hasTouch: true };
const MARKUP = "<img src=x onerror=alert(1)>";

/** Starts a server, and opens its page. The test fails if the page throws, or asks another host for anything. */
async function open(context, flags, viewport, token) {
  const env = { ...process.env, ...(token && { TIMELY_KNN_TOKEN: token }) };
  const server = spawn(process.env.TIMELY_KNN, ["serve", "--listen", "127.0.0.1:0", ...flags], { env });
  const [page, faults] = [await browser.newPage(), []];
  context.after(async () => {
    server.kill("SIGKILL");
    await page.close();
    assert.deepEqual(faults, []);
  });
  const [address] = `${await once(server.stderr, "data")}`.match(/http:\S+/);
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().startsWith(address) || faults.push(request.url()));
  await page.setViewport(viewport);
  await page.goto(address);

  const call = async (method, path, body) => {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
    const response = await fetch(address + path, { method, headers, body: JSON.stringify(body) });
    return response.json();
  };
  const sees = (selector, text) => {
    const has = (selector, text) => document.querySelector(selector)?.innerText.includes(text);
    return page.waitForFunction(has, { polling: 100 }, selector, text);
  };
  const picture = async (name) => {
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "it scrolls sideways");
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
  };
  /** At these shares of the map's width and height. */
  const click = async (right, down) => {
    const { x, y, width, height } = await (await page.$("#map")).boundingBox();
    const at = [x + right * width, y + down * height];
    await (viewport.hasTouch ? page.touchscreen.tap(...at) : page.mouse.click(...at));
  };
  return { server, page, call, sees, picture, click };
}

for (const [name, viewport] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
  test(`on a ${name}, one adds a query, draws a fence and sees an event`, async (context) => {
    const flags = ["--emit", "events", "--keep", "note"];
    const { server, page, call, sees, picture, click } = await open(context, flags, viewport);
    const answer = async (id) => (await call("GET", `queries/${id}`)).neighbors.map(({ point }) => point);
    await sees("#empty", "No points yet");
    await picture(`${name}-empty`);
    const corners = [{ id: "south-west", lat: 48.1, lon: 16.2 }, { id: "north-east", lat: 48.3, lon: 16.5 }];
    await call("POST", "points", corners);
    await sees("#counts", "2 points");

    await page.click("#add-query");
    await click(0.25, 0.75);
    await page.locator("#query-where").fill("lat >");
    await page.click("#editor .primary");
    await sees("#editor-error", "cannot be parsed");
    await picture(`${name}-editor`);
    await page.type("#query-where", " 0");
    await page.click("#editor .primary");
    await sees("#answers", "south-west");
    assert.deepEqual(await answer("query 1"), ["south-west", "north-east"]);

    await page.click("#draw-fence");
    for (const corner of [[0.35, 0.35], [0.65, 0.35], [0.65, 0.65], [0.35, 0.65]]) await click(...corner);
    await page.click("#finish");
    await page.locator("#editor .primary").click();
    await sees("#answers", "fence 1");
    await call("POST", "points", { id: MARKUP, lat: 48.2, lon: 16.35, note: MARKUP });
    await sees("#events", `${MARKUP} · fence 1`);
    assert.equal(await page.$("#panel img"), null);
    assert.deepEqual(await answer("fence 1"), [MARKUP]);
    await picture(name);

    const scale = await page.$eval("#scale", (element) => element.innerText);
    for (let times = 0; times < 2; times++) await page.click("#zoom-in");
    await page.waitForFunction((before) => document.querySelector("#scale").innerText !== before, {}, scale);
    server.kill();
    await sees("#status", "Disconnected");
    await picture(`${name}-disconnected`);
  });
}

test("texts have tables, behind the token", async (context) => {
  const { page, call, sees, picture } = await open(context, ["--metric", "levenshtein"], DESKTOP, "sesame");
  await call("POST", "points", [{ id: "cat", text: "kitten" }, { id: "odd", text: MARKUP }]);
  for (const token of ["wrong", "sesame"]) {
    await page.locator("#login[open] #token").fill(token);
    await page.click("#login .primary");
    if (token === "wrong") await sees("#login-error", "That token is wrong");
  }
  await sees("#points", MARKUP);
  assert.equal(await (await page.$("#map")).boundingBox(), null);
  await page.click("#new-query");
  await page.type("#query-position", "mitten");
  await page.click("#editor .primary");
  await sees("#answers", "kitten");
  await sees("#events", "cat · query 1");
  await picture("tables");
});
