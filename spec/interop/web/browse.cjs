// node browse.cjs SCENARIO FILE: uses a page in headless Chromium, and prints what it showed as JSON.
"use strict";
const { chromium } = require("playwright-core");
const { execSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");

const words = async (locator) => (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim());
const painted = (page) => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));

// Clicks the flame graph at a share of its width and a row from its bottom.
async function clickFrame(page, share, row) {
  const box = await page.locator("#graph").boundingBox();
  await page.mouse.click(box.x + share * box.width, box.y + box.height - 18 * row - 9);
}

const scenarios = {
  async svg(page, url, seen) {
    await page.goto(url);
    const frame = (name) => page.locator("#frames g", { hasText: name }).first().locator("rect");
    const share = async (name) => (await frame(name).boundingBox()).width / (await frame("all").boundingBox()).width;
    seen.before = await share("peek");
    await frame("parse").click();
    seen.zoomed = await share("peek");
    seen.othersShown = await frame("Hot.run").isVisible();
    await page.click("#reset");
    seen.reset = await share("peek");
    await page.keyboard.press("/");
    await page.keyboard.type("handler");
    seen.matched = await page.textContent("#matched");
  },

  async html(page, url, seen) {
    await page.goto(url);
    const details = async () => (await page.textContent("#details")).split("  ·")[0];
    const top = async () => (await words(page.locator("#functions tbody tr")))[0];
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
      return details();
    };
    seen.facts = await words(page.locator("#facts div"));
    seen.bySelf = await top();
    await page.click("[data-sort=total]");
    seen.byTotal = await top();
    await clickFrame(page, 0.1, 3);
    seen.clicked = await details();
    seen.neighbours = await words(page.locator("#neighbours tbody tr"));
    await clickFrame(page, 0.95, 4);
    seen.zoomed = await details();
    seen.keys = await press("Escape", "ArrowUp", "ArrowRight");
    seen.inverted = await press("i", "ArrowDown");
    await press("i", "/");
    await page.keyboard.type("^(peek|hot)");
    seen.matched = await page.textContent("#matched");
    await press("Escape");
    await page.selectOption("#process", "10");
    seen.process = await details();
    await page.selectOption("#thread", "11");
    seen.thread = await details();
    await page.selectOption("#process", "");
    const heat = await page.locator("#heat").boundingBox();
    await page.mouse.move(heat.x + 0.55 * heat.width, heat.y + 9);
    await page.mouse.down();
    await page.mouse.move(heat.x + 0.65 * heat.width, heat.y + 9);
    await page.mouse.up();
    seen.range = [await page.textContent("#range"), await details()];
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    seen.light = await background();
    await press("t");
    seen.dark = await background();
  },

  // The caption and the total of some columns of the heat map, and the share of its cells that are hot.
  async spans(page, url, seen) {
    await page.goto(url);
    const heat = await page.locator("#heat").boundingBox();
    seen.columns = [];
    for (const share of [0.027, 0.252, 0.602, 0.998]) {
      await page.mouse.click(heat.x + share * heat.width, heat.y + 9);
      seen.columns.push([await page.textContent("#range"), (await page.textContent("#details")).split("  ·")[0]]);
    }
    seen.hot = await page.evaluate("heat.sums.filter((sum) => sum > 0).length / heat.sums.length");
  },

  async text(page, url, seen) {
    await page.goto(url);
    seen.elements = await page.locator("img, parsererror").count();
    seen.text = await page.locator("#functions tbody, #frames").textContent();
  },

  async speedscope(page, url, seen) {
    await page.goto(pathToFileURL(require.resolve("speedscope/dist/release/index.html")).href);
    await page.locator("input[type=file]").setInputFiles(new URL(url).pathname);
    await page.getByText("Sandwich").click();
    await page.getByText("Symbol Name").waitFor();
    await page.locator("tr:visible", { hasText: "main" }).waitFor();
    seen.rows = await words(page.locator("tr:visible"));
  },

  // Milliseconds until each step is on the screen.
  async timing(page, url, seen) {
    await page.waitForTimeout(2000); // the browser is still starting
    const steps = {
      open: () => page.goto(url),
      zoom: () => clickFrame(page, 0.5, 4),
      invert: () => page.keyboard.press("i"),
      search: () => page.fill("#search", "method_12"),
    };
    for (const [name, step] of Object.entries(steps)) {
      const start = performance.now();
      await step();
      await painted(page);
      seen[name] = performance.now() - start;
    }
  },
};

(async () => {
  const [scenario, file] = process.argv.slice(2);
  const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
  try {
    const page = await browser.newPage({ viewport: { width: 1300, height: 900 } });
    const seen = { problems: [] };
    page.on("pageerror", (error) => seen.problems.push(error.message));
    page.on("dialog", (dialog) => seen.problems.push("a dialog") && dialog.dismiss());
    await page.route(/^https?:/, (route) => seen.problems.push(route.request().url()) && route.abort());
    await scenarios[scenario](page, pathToFileURL(file).href, seen);
    console.log(JSON.stringify(seen));
  } finally {
    await browser.close();
  }
})();
