// What a reader does with each kind of page. A scenario notes what it has seen, and the specs judge that.
"use strict";
const { pathToFileURL } = require("node:url");

// The contrast of two colours such as "#0f1218" or "rgb(15, 18, 24)", from 1 to 21.
function contrast(...colours) {
  const luminances = colours.map((colour) => {
    const channels = colour.startsWith("rgb")
      ? colour.match(/\d+/g)
      : colour.match(/\w\w/g).map((it) => parseInt(it, 16));
    return [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => sum + weight * (channels[i] / 255) ** 2.2, 0.05);
  });
  return Math.max(...luminances) / Math.min(...luminances);
}

module.exports = {
  async svg({ page, url, seen, open, text, all, press, box }) {
    await open(url);
    const frame = (name) =>
      page.$$eval(
        "#frames g",
        (groups, wanted) =>
          groups
            .find((it) => it.textContent.startsWith(wanted))
            ?.children[1].getBoundingClientRect()
            .toJSON(),
        name,
      );
    const share = async (name) => (await frame(name)).width / (await frame("all")).width;
    const click = async (name) => {
      const { x, y, width } = await frame(name);
      await page.mouse.click(x + width / 2, y + 8);
    };
    seen.before = await share("peek");
    await click("parse");
    seen.zoomed = await share("peek");
    seen.othersShown = (await frame("Hot.run")).width > 0;
    await page.click("#reset");
    seen.reset = await share("peek");
    seen.matched = [];
    for (const query of ["handler", "[app]", "/^(peek|hot)/"]) {
      await press("Escape", "/");
      await page.keyboard.type(query);
      seen.matched.push(await text("#matched"));
    }
    seen.labels = (await all("#frames text")).filter((label) => label.includes("handler"));
    await page.setViewport({ width: 400, height: 800 });
    await open(url);
    const parts = await Promise.all([".header b", "#search", ".subtitle", "#keys", "#frames"].map(box));
    seen.overlaps = parts.some((a, i) =>
      parts
        .slice(i + 1)
        .some((b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 1 && b.top < a.bottom - 1),
    );
    seen.overflows = parts.some(({ right }) => right > 400);
  },

  // A thin stack of 100 frames beside a shallow one: how tall the picture is, and how once that is zoomed to.
  async tower({ page, url, seen, open, box }) {
    await open(url);
    const isPicture = url.endsWith(".svg");
    seen.rows = (await box(isPicture ? "#frames" : ".scroller")).height / (isPicture ? 17 : 18);
    if (!isPicture) return;
    await page.$$eval("#frames g", (groups) =>
      groups
        .find((it) => it.textContent.startsWith("tower"))
        .children[1].dispatchEvent(new MouseEvent("click", { bubbles: true })),
    );
    seen.zoomedRows = (await box("#frames")).height / 17;
  },

  async html({ page, url, seen, open, all, text, details, press, clickFrame, drag }) {
    await open(url);
    const after = async (...keys) => (await press(...keys)) ?? details();
    seen.facts = await all("#facts div");
    seen.bySelf = await text("#functions tbody tr");
    await page.click("[data-sort=total]");
    seen.byTotal = await text("#functions tbody tr");
    await clickFrame(0.1, 3);
    seen.clicked = await details();
    seen.neighbours = await all("#neighbours tbody tr");
    await clickFrame(0.95, 4);
    seen.zoomed = await details();
    seen.keys = await after("Escape", "ArrowUp", "ArrowRight");
    seen.inverted = await after("i", "ArrowDown");
    await press("i");
    await page.select("[aria-label=pid]", "=10");
    seen.process = await details();
    await page.select("[aria-label=tid]", "=11");
    seen.thread = [await details(), ...(await all("#facts div")).slice(0, 5)];
    await page.select("[aria-label=pid]", "");
    await drag("#heat", 0.55, 0.65);
    seen.range = [await text("#range"), await details()];
    const colours = () =>
      page.evaluate(() =>
        ["page", "card", "muted", "ink"].map((name) => getComputedStyle(document.body).getPropertyValue(`--${name}`)),
      );
    const [light] = await colours();
    await press("t");
    const [dark, card, muted, ink] = await colours();
    seen.themes = [light, dark];
    seen.dimmedIsSeen = contrast(muted, card) > 2 && contrast(muted, ink) > 4.5;
  },

  async search({ page, url, seen, open, text, press }) {
    await open(url);
    seen.results = [];
    for (const query of ["[garbage collector]", "operator()", "o.e", "/^op.*\\)$/", "/(/"]) {
      await press("Escape", "/");
      await page.keyboard.type(query);
      seen.results.push([
        await text("#matched"),
        await text("#chosen"),
        (await text("#callers tbody")).replace(/.*% ?/, ""),
      ]);
    }
    await open(`${url}#q=operator&label.request=%3Db`);
    seen.narrowed = await text("#matched");
  },

  // By keys alone as far as the source, and then by a label and another measure.
  async source({ page, url, seen, open, all, text, details, press }) {
    await open(url);
    await press("l");
    seen.hottest = await text("#functions tbody tr");
    seen.stops = [];
    for (let i = 0; i < 30 && !seen.stops.includes("TR"); i++) {
      await press("Tab");
      seen.stops.push(await page.evaluate(() => document.activeElement.id || document.activeElement.tagName));
    }
    await press("Enter");
    seen.source = await all("#source tbody tr");
    seen.marked = await text("#source .chosen");
    seen.untimed = await page.$eval("#untimed", (it) => !it.hidden);
    await page.select(
      "#labels",
      await page.$$eval("#labels option", (options) => options.find((it) => it.text === "request").value),
    );
    seen.values = await all("[aria-label=request] option");
    await page.select("[aria-label=request]", "=b");
    seen.labelled = await details();
    await page.select("#measure", "objects");
    seen.measured = await details();
    await press("Escape");
    seen.escaped = await details();
  },

  // One thread between two times; the link to that; and the way back.
  async wall({ page, url, seen, open, all, text, details, drag, back }) {
    const shown = async () => ({
      total: await text("#facts div"),
      states: await all("#states > span"),
      top: await text("#functions tbody tr"),
      controls: await page.$$eval("[aria-label=tid], #from, #to", (found) => found.map((it) => it.value)),
    });
    await open(url);
    seen.whole = await shown();
    seen.lanes = await page.$eval("#lanes", (canvas) => {
      const colourAt = (x, lane) =>
        [...canvas.getContext("2d").getImageData(x * canvas.width, 20 * lane + 15, 1, 1).data].slice(0, 3);
      const named = (colour) =>
        ["running", "runnable", "asleep"].find(
          (name) =>
            getComputedStyle(canvas).getPropertyValue(`--${name}`) ===
            `#${colour.map((it) => it.toString(16)).join("")}`,
        );
      return [0, 1].map((lane) => [0.2, 0.6, 0.9].map((x) => named(colourAt(x, lane)) ?? "nothing"));
    });
    await drag("#lanes", 0.501, 0.749, 30);
    seen.chosen = await shown();
    const link = await page.evaluate(() => location.href);
    await page.click("#inverted");
    await back();
    seen.backOnce = [await page.$eval("#inverted", (it) => it.getAttribute("aria-pressed")), await details()];
    await back();
    seen.backTwice = await shown();
    await open(link);
    seen.linked = await shown();
  },

  async tables({ page, url, seen, open, all, details }) {
    await open(url);
    seen.rows = await all("#functions tbody tr");
    seen.threads = await page.$$eval("[aria-label=tid] option", (found) => found.map((it) => it.textContent));
    seen.isCut = await page.$$eval("td.number", (cells) => cells.some((it) => it.scrollWidth > it.clientWidth));
    await page.goto("about:blank");
    await open(`${url}#from=0.6&to=0.1`);
    seen.reversed = await details();
  },

  // The caption and the total of some columns of the heat map, and the share of its cells that are hot.
  async spans({ page, url, seen, open, text, details, drag }) {
    await open(url);
    seen.columns = [];
    for (const share of [0.027, 0.252, 0.602, 0.998]) {
      await drag("#heat", share, share);
      seen.columns.push([await text("#range"), await details()]);
    }
    seen.hot = await page.evaluate("time.sums.filter((sum) => sum > 0).length / time.sums.length");
  },

  async diff({ page, url, seen, open, all, text, details, clickFrame }) {
    await open(url);
    seen.absolute = [await text("#conclusion"), ...(await all("#changes tbody tr"))];
    await clickFrame(0.95, 2, "#after .graph");
    await page.click("#shares");
    seen.shares = [await text("#legend span"), ...(await all("#changes tbody tr")).slice(0, 2)];
    await open(await page.evaluate(() => location.href));
    seen.linked = await details();
    seen.matchIsApart = await page.evaluate("comparison.legend.every((key) => key.colour !== themeColour('match'))");
  },

  async phone({ page, url, seen, open, box }) {
    await page.setViewport({ width: 400, height: 800 });
    await open(url);
    seen.overflow = await page.evaluate(
      () => document.documentElement.scrollWidth - document.documentElement.clientWidth,
    );
    seen.nameWidth = (await box("td.name")).width;
    seen.labels = await page.evaluate(
      `[fitted("Shop::Cart::total", 8), fitted("handler (/srv/site.lua:7)", 8), fitted("handler", 4)]`,
    );
  },

  async text({ page, url, seen, open }) {
    await open(url);
    seen.elements = (await page.$$("img, parsererror")).length;
    seen.text = await page.$eval("#functions tbody, #changes tbody, #frames", (it) => it.textContent);
  },

  async speedscope({ page, url, seen, all }) {
    await page.goto(pathToFileURL(require.resolve("speedscope/dist/release/index.html")).href);
    await (await page.waitForSelector("input[type=file]")).uploadFile(new URL(url).pathname);
    await page.locator("::-p-text(Sandwich)").click();
    await page.waitForSelector("tr ::-p-text(main)");
    seen.rows = await all("tr");
  },

  // Milliseconds until each step is on the screen.
  async timing({ page, url, seen, painted, press, clickFrame }) {
    await new Promise((done) => setTimeout(done, 2000)); // the browser is still starting
    const watch = () => {
      window.took = new Promise((done) => {
        const note = ({ timeStamp }) =>
          setTimeout(() => requestAnimationFrame(() => setTimeout(() => done(performance.now() - timeStamp))));
        for (const type of ["click", "keydown", "input"]) addEventListener(type, note, { once: true, capture: true });
      });
    };
    const steps = {
      open: () => page.goto(url),
      zoom: () => clickFrame(0.5, 4),
      invert: () => press("i"),
      search: () =>
        page.$eval("#search", (it) => Object.assign(it, { value: "method_12" }).dispatchEvent(new Event("input"))),
    };
    for (const [name, step] of Object.entries(steps)) {
      // The page's own clock leaves out the time that it takes to tell the browser what to do.
      if (name !== "open") await page.evaluate(watch);
      await step();
      seen[name] = name === "open" ? await painted() : await page.evaluate(() => window.took);
    }
  },
};
