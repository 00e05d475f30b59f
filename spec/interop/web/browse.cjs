// node browse.cjs BROWSER SCENARIO FILE: uses a page in chromium or firefox, and prints what it showed as JSON.
"use strict";
const puppeteer = require("puppeteer-core");
const { execSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const scenarios = require("./scenarios.cjs");

function launch(name) {
  const executablePath = execSync(
    name === "firefox" ? "command -v firefox-esr || command -v firefox" : "command -v chromium",
  );
  const args = name !== "firefox" && process.getuid() === 0 ? ["--no-sandbox"] : [];
  return puppeteer.launch({
    browser: name === "firefox" ? name : "chrome",
    executablePath: String(executablePath).trim(),
    args,
  });
}

// What scenarios do with a page.
function hands(page) {
  const all = (selector) =>
    page.$$eval(selector, (found) => found.map((it) => (it.innerText ?? it.textContent).replace(/\s+/g, " ").trim()));
  const painted = () =>
    page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))));
  const box = (selector) => page.$eval(selector, (it) => it.getBoundingClientRect().toJSON());
  return {
    all,
    painted,
    box,
    text: async (selector) => (await all(selector))[0],
    details: async () => (await all(".details")).map((text) => text.split(" ·")[0]).join(" | "),
    async press(...keys) {
      for (const key of keys) await page.keyboard.press(key);
    },
    // At a share of a flame graph's width, and a row from its bottom.
    async clickFrame(share, row, selector = ".graph") {
      const { x, width, bottom } = await box(selector);
      await page.mouse.click(x + share * width, bottom - 18 * row - 9);
    },
    async drag(selector, from, to, down = 9) {
      const { x, y, width } = await box(selector);
      await page.mouse.move(x + from * width, y + down);
      await page.mouse.down();
      await page.mouse.move(x + to * width, y + down);
      await page.mouse.up();
    },
    back: () =>
      page.evaluate(
        () => new Promise((done) => [addEventListener("popstate", () => done(), { once: true }), history.back()]),
      ),
    async open(url) {
      await page.goto("about:blank");
      await page.goto(url);
      await painted();
    },
  };
}

(async () => {
  const [name, scenario, file] = process.argv.slice(2);
  const browser = await launch(name);
  try {
    const page = await browser.newPage();
    await page.setViewport({ width: 1300, height: 1100 });
    const seen = { problems: [] };
    page.on("pageerror", (error) => seen.problems.push(error.message));
    page.on("dialog", (dialog) => seen.problems.push("a dialog") && dialog.dismiss());
    page.on("request", (request) => /^https?:/.test(request.url()) && seen.problems.push(request.url()));
    await scenarios[scenario]({ page, url: pathToFileURL(file).href, seen, ...hands(page) });
    console.log(JSON.stringify(seen));
  } finally {
    await browser.close();
  }
})();
