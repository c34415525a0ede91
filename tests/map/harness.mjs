// Starts servers and browsers for the tests of the map. `.ci/map` runs those.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { after } from "node:test";

const puppeteer = createRequire(import.meta.url)("puppeteer-core");
const LAUNCHES = {
  chromium: { executablePath: "/usr/bin/chromium", args: ["--no-sandbox"] },
  firefox: { browser: "firefox", executablePath: "/usr/bin/firefox-esr" },
};
const browsers = new Map();
after(() => Promise.all([...browsers.values()].map((browser) => browser.close())));

export const DESKTOP = { width: 1200, height: 720 };
export const PHONE = { width: 390, height: 780, isMobile: true, hasTouch: true };
export const MARKUP = "<img src=x onerror=alert(1)>";
export const CORNERS = [{ id: "south-west", lat: 48.1, lon: 16.2 }, { id: "north-east", lat: 48.3, lon: 16.5 }];

/** Another site on this machine, such as a source of tiles. Gives its origin. */
export async function otherSite(context, respond) {
  const site = createServer(respond).listen(0, "127.0.0.1");
  context.after(() => site.close().closeAllConnections());
  await once(site, "listening");
  return `http://127.0.0.1:${site.address().port}`;
}

/** Starts a server, and opens its page. The test fails if the page throws, or asks any host but the `other` for anything. */
export async function open(context, line, { viewport = DESKTOP, browser = "chromium", env = {}, other } = {}) {
  if (!browsers.has(browser)) browsers.set(browser, await puppeteer.launch({ ...LAUNCHES[browser], timeout: 180_000 }));
  const server = spawn(process.env.TIMELY_KNN, [...line.split(" "), "--listen", "127.0.0.1:0"], { env: { ...process.env, ...env } });
  const listening = new Promise((resolve) => server.stderr.on("data", (text) => /http:/.test(text) && resolve(`${text}`.match(/http:\S+/)[0])));
  const [page, faults, address] = [await browsers.get(browser).newPage(), [], await listening];
  context.after(async () => {
    server.kill("SIGKILL");
    await page.close();
    assert.deepEqual(faults, []);
  });
  page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 60_000));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => [address, other ?? address, "data:"].some((it) => request.url().startsWith(it)) || faults.push(request.url()));
  await page.setViewport(viewport);
  await page.goto(address);

  const call = async (method, path, body) => {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${env.TIMELY_KNN_TOKEN}` };
    const response = await fetch(address + path, { method, headers, ...(body && { body: JSON.stringify(body) }) });
    return response.json();
  };
  const sees = (selector, text, isThere = true) => {
    const has = (selector, text, isThere) => {
      const element = document.querySelector(selector);
      return Boolean(element?.checkVisibility() && element.innerText.includes(text)) === isThere;
    };
    return page.waitForFunction(has, { polling: 50 }, selector, text, isThere).catch(async () => {
      assert.fail(`${selector}, ${text}, ${isThere}: ${await page.$eval(selector, (element) => element.innerText)}`);
    });
  };
  const picture = async (name) => {
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "it scrolls sideways");
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
  };
  /** At these shares of the map's width and height. */
  const click = async (right, down, count = 1) => {
    await page.evaluate(() => scrollTo(0, 0));
    const { x, y, width, height } = await (await page.$("#map")).boundingBox();
    const at = [x + right * width, y + down * height];
    await (viewport.hasTouch ? page.touchscreen.tap(...at) : page.mouse.click(...at, { count }));
  };
  const draw = async (corners = [[0.35, 0.35], [0.65, 0.35], [0.65, 0.65], [0.35, 0.65]]) => {
    await page.click("#draw-fence");
    for (const corner of corners) await click(...corner);
  };
  const find = async (text) => {
    await page.locator("#search").fill(text);
    await page.keyboard.press("Enter");
  };
  /** Waits until the map has a colour at each of these places, which is near to that of a variable of its style. */
  const shows = (name, ...boxes) => {
    const has = (name, boxes) => {
      const canvas = document.querySelector("#map");
      const colour = getComputedStyle(canvas).getPropertyValue(`--${name}`).trim();
      const wanted = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
      return boxes.every((box) => {
        const [left, top, right, bottom] = box.map((share, at) => Math.round(share * (at % 2 ? canvas.height : canvas.width)));
        const { data } = canvas.getContext("2d").getImageData(left, top, right - left, bottom - top);
        return data.some((alpha, at) => at % 4 === 3 && alpha > 150 && wanted.every((part, of) => Math.abs(data[at - 3 + of] - part) < 12));
      });
    };
    return page.waitForFunction(has, { polling: 100 }, name, boxes);
  };
  const answer = async (id) => (await call("GET", `queries/${id}`)).neighbors?.map(({ point }) => point);
  return { server, address, page, call, sees, picture, click, draw, find, shows, answer };
}
