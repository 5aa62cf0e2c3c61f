// The dashboard in Chromium, on a long session and a large diff. Each figure has the CPU time of the page's main thread too.
import { launchChromium } from '../../test/browser/chromium.mjs';
import { gate, median, quantile, repeat, timed } from '../measure.mjs';

const STEPS = 2000;
const FILES = 1000;
const SENTENCE = 'Please keep the notes, and look at the linker before anything else. ';

/** Gives a page, and a function that measures something done on it. */
async function newPage(browser) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
  const cpuMs = async () =>
    1000 * (await devtools.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'TaskDuration').value;
  async function measure(act) {
    const before = await cpuMs();
    const wall = await timed(async () => {
      await act();
      await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn))));
    });
    return { wall, cpu: (await cpuMs()) - before };
  }
  return { page, measure };
}

/** Playwright's own locators would add their work to the page's. */
const until = (page, selector, count = 1) =>
  page.waitForFunction(([css, least]) => document.querySelectorAll(css).length >= least, [selector, count]);

function* rows(name, runs, most) {
  yield { name, unit: 'ms', value: median(runs.map(({ wall }) => wall)), most };
  yield { name: `${name}, CPU`, unit: 'ms', value: median(runs.map(({ cpu }) => cpu)) };
}

/** From each key to the frame that shows it. */
async function* typing(name, { page, measure }) {
  await page.focus('.composer textarea');
  const keys = await repeat(SENTENCE.length, (i) => measure(() => page.keyboard.type(SENTENCE[i])));
  yield* rows(name, keys, 50);
  const cpu = keys.map((key) => key.cpu);
  yield { name: `${name}, CPU at the 95th percentile`, unit: 'ms', value: quantile(cpu, 0.95) };
}

async function* measureAll(server, browser) {
  const { id } = await server.call('/sessions', { max_steps: STEPS + 10 });
  const link = `${server.url}/#session=${id}&token=${server.token}`;
  const watching = await newPage(browser);
  await watching.page.goto(link);
  await until(watching.page, '.composer');

  // The last reply streams for as long as the typing takes.
  const [reached, call] = [gate(), { name: 'glob', input: { pattern: '*.md' } }];
  let step = 0;
  server.model.plan = () => {
    if (++step < STEPS) return { deltas: 20, call, callId: `toolu_${step}` };
    return { deltas: 100_000, text: 'last ', gapMs: 20, arrived: reached.open };
  };
  await server.call(`/sessions/${id}/turns`, { text: 'Work for a long time' });
  await reached;
  await watching.page.waitForFunction(() => document.querySelector('.line').textContent.includes('last last'));
  yield* typing('A key during a reply, after watching 2,000 steps', watching);
  await server.call(`/sessions/${id}/interrupt`, {});
  await watching.page.close();

  const opened = async (act) => {
    const fresh = await newPage(browser);
    const result = await act(fresh);
    await fresh.page.close();
    return result;
  };
  const load = (page) => page.goto(link).then(() => until(page, '.row.end'));
  const openings = await repeat(5, () => opened(({ page, measure }) => measure(() => load(page))));
  yield* rows('Opening a session of 2,000 steps', openings, 1000);

  const write = `for i in $(seq ${FILES}); do seq $i $((i + 60)) > file-$i.txt; done`;
  for (const command of [write, "sed -i '30s/$/ changed/' file-*"]) {
    let left = 1;
    server.model.plan = () => ({ deltas: 1, command: left-- > 0 && command, callId: `toolu_${++step}` });
    await server.turn(id);
  }
  const diffs = await repeat(5, () =>
    opened(async ({ page, measure }) => {
      await load(page);
      const changes = await page.locator('.row.end').last().getByRole('button', { name: 'Changes' }).elementHandle();
      return measure(() => changes.dispatchEvent('click').then(() => until(page, '.changes details', FILES)));
    }),
  );
  yield* rows('Opening a diff of 1,000 files', diffs, 1000);
}

export default async function* ({ make }) {
  const server = make('midturn');
  await server.start();
  const browser = await launchChromium();
  try {
    yield* measureAll(server, browser);
  } finally {
    await browser.close();
  }
}
