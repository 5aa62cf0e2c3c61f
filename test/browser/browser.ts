// Real Chromium on the built dashboard. Every page that is opened here fails its test if it throws, breaks the
// Content-Security-Policy, or asks anything of another host.
import fs from 'node:fs';
import path from 'node:path';
import { type Browser, chromium, type Locator, type Page } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';

const QUIET = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

export const PHONE = { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true };

function findChromium(): string {
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const places = (process.env.PATH ?? '').split(path.delimiter).flatMap((dir) => names.map((n) => path.join(dir, n)));
  const found = process.env.CHROMIUM || places.find((place) => fs.existsSync(place));
  if (!found) throw new Error('Chromium is not on PATH. Install it, or set CHROMIUM to its path.');
  return found;
}

let browser: Promise<Browser> | undefined;
afterAll(async () => (await browser)?.close());

/** What has gone wrong on each page. A test that causes a fault on purpose takes it out. */
export const faultsOn = new WeakMap<Page, string[]>();

export async function visit(url: string, options = {}): Promise<Page> {
  browser ??= chromium.launch({ executablePath: findChromium(), args: QUIET });
  const context = await (await browser).newContext({ viewport: { width: 1280, height: 800 }, ...options });
  const faults: string[] = [];
  const isForeign = (to: URL) => to.origin !== new URL(url).origin;
  await context.route(isForeign, (route) => {
    faults.push(`a request to ${route.request().url()}`);
    return route.abort();
  });
  await context.exposeFunction('reportViolation', (what: string) => faults.push(`a policy violation: ${what}`));
  await context.addInitScript(() => {
    addEventListener('securitypolicyviolation', (event) =>
      globalThis.reportViolation(`${event.violatedDirective} ${event.blockedURI}`),
    );
  });
  const page = await context.newPage();
  faultsOn.set(page, faults);
  page.on('pageerror', (error) => faults.push(`an error: ${error.stack}`));
  onTestFinished(async () => {
    // A violation is reported in a later task than the one that caused it.
    await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
    await context.close();
    expect(faults).toEqual([]);
  });
  const response = await page.goto(url);
  expect(response?.status(), `${new URL(url).pathname} is served after \`npm run build\``).toBe(200);
  return page;
}

/** A session's page, once it is showing. By default as the operator. */
export async function open(app, session, { token = app.token, ...options } = {}): Promise<Page> {
  const page = await visit(`${app.url}/#session=${session.id}&token=${token}`, options);
  await page.getByRole('region', { name: 'Transcript' }).waitFor();
  return page;
}

export const box = (page: Page) => page.getByRole('textbox', { name: 'Message' });
export const button = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true });
export const steers = (page: Page) => page.locator('.transcript .stop.steer');

export const shows = (locator: Locator, text: string | RegExp) => expect.poll(() => locator.innerText()).toMatch(text);
export const holds = (page: Page, text: string) => expect.poll(() => box(page).inputValue()).toBe(text);

/** Types and sends, and waits until the server has taken the words. */
export async function say(page: Page, text: string, key = 'Enter'): Promise<void> {
  await box(page).fill(text);
  await box(page).press(key);
  await holds(page, '');
}

/** Waits until the transcript's stops are of these kinds, in this order. */
export function hasStops(page: Page, ...kinds: string[]) {
  const stops = page.locator('.transcript .stop');
  return expect.poll(() => stops.evaluateAll((all) => all.map((stop) => stop.classList[1]))).toEqual(kinds);
}

/** Whether the page, or the transcript in it, is wider than the screen. */
export const overflows = (page: Page) =>
  page.evaluate(() =>
    [...document.querySelectorAll('html, .transcript > section')].some((part) => part.scrollWidth > part.clientWidth),
  );
