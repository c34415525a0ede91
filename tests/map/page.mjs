// Uses the map as a person would: adding, finding and reading.

import assert from "node:assert/strict";
import { test } from "node:test";
import { CORNERS, DESKTOP, MARKUP, PHONE, open, otherSite } from "./harness.mjs";

const SETUPS = { desktop: { viewport: DESKTOP }, phone: { viewport: PHONE }, firefox: { browser: "firefox" } };

for (const [name, setup] of Object.entries(SETUPS)) {
  test(`${name}: one finds a point and a query, reads a card, and edits`, async (context) => {
    const { page, call, sees, picture, click, find, answer } = await open(context, "serve --emit events", setup);
    await call("POST", "points", [...CORNERS, { id: "middle", lat: 48.2, lon: 16.35, driver: MARKUP }]);
    await call("POST", "queries", Array.from({ length: 5200 }, (_, n) => ({ id: `zone ${n}`, lat: 48.1, lon: 16.5, radius: 9 })));
    await call("PUT", "queries/yard", { lat: 48.2, lon: 16.35, radius: 100, note: "kept" });
    await find("midd");
    for (const text of ["middle", MARKUP, "In 1 answer", "yard", "ago"]) await sees("#card", text);
    await page.click("#card-close");
    await sees("#card", "middle", false);
    await find("zone 5199");
    await sees("#answers", "zone 5199");
    await page.locator("#answers ::-p-text(Close)").click();
    await find("yard");
    await sees("#answers", "middle");
    await page.locator("#answers button.link").click();
    await sees("#card", "middle");
    await picture(`${name}-card`);

    await page.locator("#answers ::-p-text(Edit)").click();
    await page.locator("#query-radius").fill("50km");
    await page.click("#save");
    await sees("#answers", "3 points");
    assert.deepEqual((await call("GET", "queries/yard")).query, { id: "yard", lat: 48.2, lon: 16.35, radius: "50km", note: "kept" });
    await page.click("#follow");
    await page.locator("#save").click();
    await sees("#answers", "around middle");
    assert.equal((await answer("query 1")).length, 2);
    await call("DELETE", "queries/yard");
    await find("north-east");
    await sees("#card", "north-east");
    await page.click("#card-close");
    await sees("#card", "north-east", false);
    await click(0.5, 0.5);
    await sees("#card", "north-east");
  });

  test(`${name}: one adds a query, draws a fence and sees an event`, async (context) => {
    const { server, page, call, sees, picture, click, draw, answer } = await open(context, "serve --emit events --keep note", setup);
    await sees("#empty", "No points yet");
    await picture(`${name}-empty`);
    await call("POST", "points", CORNERS.map((point) => ({ ...point, note: "" })));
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

    await draw();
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
  const { page, call, sees, picture } = await open(context, "serve --metric levenshtein", { env: { TIMELY_KNN_TOKEN: "sesame" } });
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

test("under --self, a point's card has its neighbours", async (context) => {
  const { call, sees, find } = await open(context, "serve --self -k 1");
  await call("POST", "points", CORNERS);
  await sees("#counts", "each is a query");
  await find("south-west");
  await sees("#answers", "north-east");
});

test("a gate has sides, a zone its count, and a neighbour its closest approach", async (context) => {
  const { page, call, sees, draw, find } = await open(context, "serve --emit events --crossings --ahead 1m --speed sog --course cog --speed-unit kn");
  const ship = (more) => ({ id: "ship", lat: 48.2, lon: 16.3, sog: 0, cog: 0, ...more });
  await call("POST", "points", [...CORNERS.map(ship), ship()]);
  await sees("#counts", "3 points");
  await draw([[0.5, 0.7], [0.5, 0.3]]);
  await page.click("#finish");
  await page.locator("#save").click();
  await sees("#answers", "on the line");
  await call("PUT", "queries/buoy", { lat: 48.2, lon: 16.403, radius: 50 });
  await call("POST", "points", ship({ lon: 16.4, sog: 20, cog: 90 }));
  await sees("#events", "to the right");
  await sees("#queries li:first-child .count", "1");
  await find("buoy");
  await sees("#answers", "closest at");
});

test("the demo says that it is one, and has a legend", async (context) => {
  const { page, sees, picture, find } = await open(context, "demo --serve --vehicles 1500 --riders 6");
  await sees("#demo", "simulated");
  await page.click("#legend summary");
  await sees("#legend", "sides of a gate");
  for (const id of ["toll gate", "near miss"]) await sees("#queries", id);
  await find("rider 2");
  await sees("#answers", "closest at");
  await page.click("#zoom-out");
  await picture("demo");
});

test("tiles come from the one other host", async (context) => {
  const asked = [];
  const other = await otherSite(context, ({ url }, reply) => {
    asked.push(url);
    reply.setHeader("content-type", "image/svg+xml").end('<svg xmlns="http://www.w3.org/2000/svg" width="256" height="256"><path d="M0 0H256V256H0" fill="#cde"/></svg>');
  });
  const { page, call, sees } = await open(context, `serve --tiles ${other}/{z}/{x}/{y}.svg --tiles-credit Ours`, { other });
  await call("POST", "points", CORNERS);
  await sees("#footnote", "Ours");
  await page.waitForFunction(() => performance.getEntriesByType("resource").some(({ name }) => /\/(11\/1117\/710|12\/2234\/1420)\.svg$/.test(name)));
  assert.ok(asked.includes("/11/1117/710.svg") || asked.includes("/12/2234/1420.svg"), `${asked}`);
});

for (const browser of ["chromium", "firefox"]) {
  test(`${browser}: a dashboard of another origin reads, and cannot write`, async (context) => {
    const other = await otherSite(context, (_, reply) => reply.setHeader("content-type", "text/html").end("<title>Dashboard</title>"));
    const env = { TIMELY_KNN_TOKEN: "writer", TIMELY_KNN_READ_TOKEN: "reader" };
    const { page, address, call } = await open(context, `serve --allow-origin ${other}`, { browser, env, other });
    await call("POST", "points", CORNERS);
    await call("PUT", "queries/q", { lat: 48, lon: 16, k: 1 });
    await page.goto(other);
    const seen = await page.evaluate(async (address) => {
      const status = async (method) => (await fetch(`${address}queries/q`, { method, headers: { Authorization: "Bearer reader" } })).status;
      const stream = new EventSource(`${address}stream?access_token=reader`);
      const { data } = await new Promise((resolve) => stream.addEventListener("snapshot", resolve));
      return [await status("GET"), await status("DELETE"), JSON.parse(data)[0].point];
    }, address);
    assert.deepEqual(seen, [200, 403, "south-west"]);
  });
}
