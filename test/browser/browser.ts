// Real Chromium on the built dashboard. Every page that is opened here fails its test if it throws, breaks the
// Content-Security-Policy, or asks anything of another host.
import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { start } from '../support/harness.ts';
import { launchChromium } from './chromium.mjs';

const LAN_HOST = 'midturn.test';

/** A loopback URL as a phone on the LAN has it. That is no secure context, so the page lacks many APIs. */
export const overPlainHttp = (url: string) => url.replace('127.0.0.1', LAN_HOST);

export const PHONE = { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true };

let browser: Promise<Browser> | undefined;
afterAll(async () => (await browser)?.close());

/** What has gone wrong on each page. A test that causes a fault on purpose takes it out. */
export const faultsOn = new WeakMap<Page, string[]>();

export async function visit(url: string, options = {}): Promise<Page> {
  browser ??= launchChromium(`--host-resolver-rules=MAP ${LAN_HOST} 127.0.0.1`);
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
  context.on('weberror', (thrown) => faults.push(`an error: ${thrown.error().stack}`));
  const page = await context.newPage();
  faultsOn.set(page, faults);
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

/** Another tab of the same browser. */
export async function newTab(beside: Page, url: string): Promise<Page> {
  const page = await beside.context().newPage();
  await page.goto(url);
  return page;
}

/**
 * A page that was open before its session's turn reached a held tool. The server allows no job, so a steer stays
 * pending until the test lets the tool finish, however slow the machine is.
 */
export async function watchBusy({ screen = {}, ...options } = {}) {
  const app = await start({ maxJobs: 0, sandbox: 'off' });
  const session = await app.session();
  const page = await open(app, session, screen);
  // The page reads a running call's output once. Output that is printed during that read can show twice.
  const read = page.waitForResponse(/\/tool_calls\/[^/]+$/);
  const busy = await session.busy(options);
  await read;
  await shows(page.locator('.phase').first(), 'Running');
  return { app, session, page, ...busy };
}

/** Headless Chromium shows every tab, so this tells a page what it would be told in the background. */
export const setHidden = (page: Page, hidden: boolean) =>
  page.evaluate((value) => {
    Object.defineProperty(document, 'hidden', { value, configurable: true });
    document.dispatchEvent(new Event('visibilitychange', { bubbles: true }));
  }, hidden);

export const box = (page: Page) => page.getByRole('textbox', { name: 'Message' });
export const button = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true });
export const kindOfSteer = (page: Page) => page.getByRole('combobox', { name: 'Kind of steer' });
export const steers = (page: Page) => page.locator('.transcript .row.steer');
export const unsent = (page: Page) => page.locator('.row.unsent');

export const isGone = (locator: Locator) => expect.poll(() => locator.count()).toBe(0);
export const hasPhases = (page: Page, ...phases: string[]) =>
  expect.poll(() => page.locator('.transcript .phase').allInnerTexts()).toEqual(phases);
export const shows = (locator: Locator, text: string | RegExp) => expect.poll(() => locator.innerText()).toMatch(text);
export const holds = (page: Page, text: string) => expect.poll(() => box(page).inputValue()).toBe(text);

/** Types and sends, and waits until the server has taken the words. */
export async function say(page: Page, text: string, key = 'Enter'): Promise<void> {
  await box(page).fill(text);
  await box(page).press(key);
  await holds(page, '');
  await isGone(unsent(page));
}

/** All that the browser has on disk of what was typed or attached, as JSON. */
export const storedWords = (page: Page, databases = ['words', 'files']) =>
  page.evaluate(async (names) => {
    const settled = (request) =>
      new Promise<IDBDatabase>((resolve) => (request.onsuccess = () => resolve(request.result)));
    const read = async (name: string) => {
      const database = await settled(indexedDB.open(`midturn at / ${name}`));
      return settled(database.transaction('records').objectStore('records').getAll());
    };
    return JSON.stringify((await Promise.all(names.map(read))).flat());
  }, databases);

/** Holds up every write to one of the dashboard's databases from another tab, as a slow disk does. */
export async function holdDatabase(beside: Page, name: 'words' | 'files') {
  const tab = await newTab(beside, new URL('docs', beside.url()).href);
  await tab.evaluate(async (database) => {
    const opening = indexedDB.open(database);
    await new Promise((resolve) => (opening.onsuccess = resolve));
    const table = opening.result.transaction('records', 'readwrite').objectStore('records');
    const hold = () => (table.count().onsuccess = hold);
    hold();
  }, `midturn at / ${name}`);
  return { release: () => tab.close() };
}

/** Waits until the transcript's rows are of these kinds, in this order. */
export function hasRows(page: Page, ...kinds: string[]) {
  const rows = page.locator('.transcript .row');
  return expect.poll(() => rows.evaluateAll((all) => all.map((row) => row.classList[1]))).toEqual(kinds);
}

/** Whether the page, or the transcript in it, is wider than the screen. */
export const overflows = (page: Page) =>
  page.evaluate(() =>
    [...document.querySelectorAll('html, .transcript > section')].some((part) => part.scrollWidth > part.clientWidth),
  );

/** Each line of the diffs that are showing, after the name of its element. */
export const diffLines = (within: Page | Locator) =>
  within.locator('.diff > *').evaluateAll((all) => all.map((line) => `${line.localName} ${line.textContent}`));
