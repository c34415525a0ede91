// The map must not mislead: about limits, about the globe, about what has happened, or by hiding it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { CORNERS, PHONE, open } from "./harness.mjs";

const [WEST, EAST] = [[0, 0.2, 0.3, 0.8], [0.7, 0.2, 1, 0.8]];

async function withCorners(context, line, setup) {
  const opened = await open(context, line, setup);
  await opened.call("POST", "points", CORNERS);
  await opened.sees("#counts", "2 points");
  return opened;
}

test("the form shows the limit that applies, whatever the server's default", async (context) => {
  const { page, call, sees, click, draw, answer } = await withCorners(context, "serve -k 3");
  await call("POST", "points", [1, 2, 3, 4].map((id) => ({ id, lat: 48.2, lon: 16.35 })));
  await draw();
  await page.click("#finish");
  await sees("#editor-limit", "all points inside");
  await page.click("#save");
  await sees("#answers", "fence 1");
  assert.deepEqual(await answer("fence 1"), ["1", "2", "3", "4"]);
  await page.click("#add-query");
  await click(0.4, 0.5);
  await sees("#editor-limit", "the 3 nearest");
  await page.type("#query-radius", "99km");
  await sees("#editor-limit", "all points within 99km");
  await page.click("#save");
  await sees("#answers", "6 points");
});

test("a fleet and a fence at the antimeridian are whole, and a stray does not count", async (context) => {
  const { call, sees, shows } = await open(context, "serve");
  const ships = Array.from({ length: 200 }, (_, id) => ({ id, lat: 10 + (id % 7) / 100, lon: ((359 + id / 100) % 360) - 180 }));
  await call("POST", "points", [...ships, { id: "stray", lat: 0, lon: 0 }]);
  await sees("#footnote", "1 point far from the rest");
  await shows("point", WEST, [0.45, 0.2, 0.55, 0.8], EAST);
  const half = (west, east) => [[[west, 9.9], [east, 9.9], [east, 10.2], [west, 10.2], [west, 9.9]]];
  await call("PUT", "queries/split", { type: "MultiPolygon", coordinates: [half(179, 180), half(-180, -179)] });
  await shows("fence", WEST, EAST);
});

test("points near a pole are drawn, and a range over it holds its centre", async (context) => {
  const { page, call, sees, shows, click } = await open(context, "serve");
  await call("POST", "points", [{ id: "a", lat: 88, lon: 0 }, { id: "b", lat: 89.5, lon: 0 }]);
  await shows("point", [0.4, 0, 0.6, 0.3], [0.4, 0.7, 0.6, 1]);
  await page.click("#zoom-out");
  await call("PUT", "queries/cap", { lat: 84, lon: 0, radius: "900km" });
  await sees("#queries", "cap");
  await shows("point", [0.4, 0.2, 0.6, 0.4], [0.4, 0.6, 0.6, 0.8]);
  await click(0.6, 0.5);
  await sees("#answers", "cap");
});

test("a server that stands still is not called live", async (context) => {
  const { server, call, sees } = await withCorners(context, "serve");
  server.kill("SIGSTOP");
  await sees("#status", "Waiting");
  server.kill("SIGCONT");
  await sees("#status", "Live");
  await call("DELETE", "points/south-west");
  await sees("#counts", "1 point ");
});

test("a slow add says so, can be cancelled, and leaves the next drawing alone", async (context) => {
  const { server, page, call, sees, draw, answer } = await withCorners(context, "serve");
  await draw();
  await page.click("#finish");
  server.kill("SIGSTOP");
  await page.locator("#save").click();
  await sees("#save", "Waiting");
  await page.click("#editor-cancel");
  await page.click("#finish");
  await page.locator("#query-id").fill("second");
  server.kill("SIGCONT");
  await sees("#notice", '"fence 1" is undone');
  assert.equal(await answer("fence 1"), undefined);

  await call("PUT", "queries/second", { lat: 0, lon: 0 });
  await page.click("#save");
  await sees("#editor-error", "Not added: there is a query with this id already");
  server.kill("SIGKILL");
  await page.click("#save");
  await sees("#editor-error", "may or may not be added");
});

test("a condition that names nothing gets a hint, and errors name no flags", async (context) => {
  const { page, call, sees, click } = await open(context, "serve --metric euclidean");
  await call("POST", "points", [{ id: "a", x: 0, y: 0, kind: "van" }, { id: "b", x: 12_345, y: 0, kind: "van" }]);
  await sees("#counts", "2 points");
  await page.click("#add-query");
  await click(0.5, 0.3);
  await page.locator("#query-radius").fill("2km");
  await page.click("#save");
  await sees("#editor-error", "Not added: the radius has a unit.");
  await page.locator("#query-radius").fill("12345");
  await page.type("#query-where", "kind = van");
  await page.click("#save");
  await sees("#notice", "single quotes, as in 'van'");
  await sees("#answers", "within 12,345");
});

test("the list of events says what it leaves out", async (context) => {
  const { page, call, sees, find } = await withCorners(context, "serve --emit events");
  await call("POST", "queries", ["one", "two"].map((id, lat) => ({ id, lat, lon: 0, radius: 500 })));
  await call("POST", "points", Array.from({ length: 100 }, (_, id) => ({ id, lat: 0.001, lon: 0 })));
  await sees("#events-note", "Only the latest 40");
  await find("two");
  await sees("#answers", "two");
  await call("DELETE", "points/7");
  await sees("#events", "was at 111 m");
  await page.click("#pause");
  await page.click("#only-selected");
  await sees("#events-note", "None lately");
  await sees("#pause", "Pause");
});

test("a double click neither discards a drawing nor saves it unseen", async (context) => {
  const { page, sees, click, draw } = await withCorners(context, "serve");
  await draw([[0.3, 0.3], [0.7, 0.3], [0.1, 0.5]]);
  await page.click("#undo");
  await click(0.55, 0.7, 2);
  await sees("#editor-title", "New fence");
  await page.keyboard.press("Escape");
  await page.click("#finish", { count: 2 });
  await sees("#editor-title", "New fence");
  const { x, y } = await (await page.$("#save")).boundingBox();
  await page.mouse.move(x + 9, y + 9);
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.type("#query-id", "seen");
  await page.click("#save");
  await sees("#answers", "seen");
});

for (const viewport of [PHONE, { ...PHONE, width: 844, height: 390 }]) {
  test(`at ${viewport.width} pixels, long texts can be read whole`, async (context) => {
    const { page, call, sees, find, picture } = await open(context, "serve --keep note", { viewport });
    const [id, note] = ["a".repeat(90) + "z", "word ".repeat(30) + "end"];
    await call("POST", "points", { id, lat: 1, lon: 1, note });
    await call("PUT", `queries/q${id}`, { lat: 1, lon: 1, k: 1 });
    await find("qa");
    await sees("#answers", note);
    const isCut = (element) => element.scrollWidth > element.clientWidth + 1 || element.clientHeight < 15;
    for (const part of ["", ".title", "td", "td.note"]) assert.equal(await page.$eval(`#answers ${part}`, isCut), false, part);
    assert.ok((await (await page.$("#answers")).boundingBox()).height > 100);
    await picture(`long-${viewport.width}`);
  });
}

test("with a token, the example has its header", async (context) => {
  const { page, sees } = await open(context, "serve", { env: { TIMELY_KNN_TOKEN: "sesame" } });
  await page.locator("#login[open] #token").fill("sesame");
  await page.click("#login .primary");
  await sees("#example", "Authorization: Bearer $TIMELY_KNN_TOKEN");
});
