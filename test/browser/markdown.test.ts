import { expect, test } from 'vitest';
import { start } from '../support/harness.ts';
import { IMAGE } from '../support/tools.ts';
import { button, faultsOn, open, overflows, PHONE, shows } from './browser.ts';

async function showReply(text: string, options = {}) {
  const app = await start();
  const session = await app.session();
  app.model.script({ text });
  await session.run();
  const page = await open(app, session, options);
  return { page, reply: page.locator('.reply') };
}

const tagsIn = (locator) => locator.locator('*').evaluateAll((all) => [...new Set(all.map((e) => e.localName))].sort());

test('Markdown becomes headings, lists, tables, code and links', async () => {
  const { reply } = await showReply(
    '# Plan\n\n3. *a* &amp; `b &amp; <c>`\n\n- [x] done\n\n| k | v |\n|--|--:|\n| x | 1 |\n\n```ts\nif (a < b) {}\n```\n\n[site](https://example.com/?a=1&amp;b=2)',
  );
  expect(await reply.getByRole('heading').innerText()).toBe('Plan');
  expect(await reply.locator('ol[start="3"]').innerText()).toBe('a & b &amp; <c>');
  expect(await reply.getByRole('checkbox').isChecked()).toBe(true);
  expect(await reply.getByRole('cell').allInnerTexts()).toEqual(['x', '1']);
  expect(await reply.locator('pre').innerText()).toBe('if (a < b) {}');
  expect(await reply.getByRole('link').getAttribute('href')).toBe('https://example.com/?a=1&b=2');
});

const HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script><style>*{color:red}</style>';

test('HTML in a reply stays text, an image is not fetched, and only web links are links', async () => {
  const { reply } = await showReply(
    [
      HTML,
      `inline ${HTML}`,
      '![chart](https://example.com/chart.png?secret=1) ![local](/health) ![data](data:image/svg+xml,x)',
      '[a](javascript:document.title=1) [b](JaVa&#x53;cript:1) <javascript:1> [c](data:text/html,x) [d](//example.com)',
      '[e](#token=other) [f][ref]\n\n[ref]: vbscript:x',
    ].join('\n\n'),
  );
  await shows(reply, `inline ${HTML}`);
  expect(await tagsIn(reply)).toEqual(['a', 'div', 'p']);
  const links = await reply.locator('a').evaluateAll((all) => all.map((a) => [a.href, a.rel]));
  expect(links).toEqual([['https://example.com/chart.png?secret=1', 'noopener noreferrer']]);
});

test("titles, prompts, steers and tools' input and output stay text, and an attached image is shown", async () => {
  const app = await start();
  const session = await app.session({ title: HTML });
  const { finish } = await session.busy({ prompt: HTML, others: [app.hold.returns(HTML)] });
  await session.note(undefined, { content: [{ type: 'text', text: HTML }, IMAGE], persist: true });
  await finish();
  const page = await open(app, session);
  await page.locator('.tool > button').last().click();
  for (const part of ['h1', 'nav li', '.prompt', '.sign', '.input', '.output']) await shows(page.locator(part), HTML);
  expect(await page.locator('main script, main style, img[src="x"]').count()).toBe(0);
  await expect.poll(() => page.locator('.sign img').evaluate((image) => image.naturalWidth)).toBe(1);
});

test('nesting that would overflow the stack is shown as it was written', async () => {
  const { page, reply } = await showReply(`${'> '.repeat(20_000)}deep`);
  await shows(reply, '> > deep');
  expect(await button(page, 'Send').isVisible()).toBe(true);
});

test('long words, wide tables and long lines of code do not widen a phone', async () => {
  const long = 'x'.repeat(400);
  const { page, reply } = await showReply(`${long}\n\n| ${long} | b |\n|-|-|\n| 1 | 2 |\n\n    ${long}`, PHONE);
  await reply.getByRole('table').waitFor();
  expect(await overflows(page)).toBe(false);
});

test('were markup ever to reach the page, the policy would stop its script and its image', async () => {
  const { page, reply } = await showReply('Hello');
  await reply.evaluate((element) => {
    element.innerHTML = `<img src="${URL.createObjectURL(new Blob())}" onerror="document.title = 'ran'">`;
  });
  const faults = faultsOn.get(page);
  await expect.poll(() => faults.length).toBe(2);
  expect(faults.splice(0).sort().join()).toMatch(/img-src.*script-src/);
  expect(await page.title()).not.toBe('ran');
});
