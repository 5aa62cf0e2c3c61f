import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { loadPlugins } from '../../src/plugins/load.ts';
import { prepare } from '../support/harness.ts';
import { textOf } from '../support/prompt.ts';

const tool = { name: 'look', input_schema: { type: 'object' }, run: () => 'seen' };
const source = (name: string) => `{ name: '${name}', hooks: { pre_llm_call: () => 'FROM-${name}' } }`;

/** An app that has not started, with these files in its working directory, which is also its home. */
async function withFiles(files: Record<string, string>) {
  const app = await prepare();
  for (const [name, text] of Object.entries(files)) {
    const file = path.join(app.dir, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, text);
  }
  return app;
}

it('loads bundled names and objects, in order', async () => {
  const plugins = await loadPlugins(['project-notes', { name: 'mine', tools: [tool] }, 'clock'], {});
  expect(plugins.map(({ name }) => name)).toEqual(['project-notes', 'mine', 'clock']);
});

it('finds paths and packages from the working directory', async () => {
  const app = await withFiles({
    'my #1 100%/odd.mjs': `export default ${source('odd')}`,
    'bare.mjs': `export default ${source('bare')}`,
    'home.mjs': `export default ${source('home')}`,
    'common.cjs': `module.exports = ${source('common')}`,
    'node_modules/@acme/esm/package.json': '{"type": "module", "exports": {"import": "./main.js"}}',
    'node_modules/@acme/esm/main.js': `export default ${source('esm')}`,
  });
  await app.spawn({ MIDTURN_PLUGINS: './my #1 100%/odd.mjs, bare.mjs, ~/home.mjs, ./common.cjs, @acme/esm' });
  await (await app.session()).run();
  expect(textOf(app.model.last.last).match(/(?<=FROM-)\w+/g)).toEqual(['odd', 'bare', 'home', 'common', 'esm']);
});

it.each([
  [['clokc'], /"clokc": it is not a bundled plugin \(clock, project-notes, recall\)/],
  [['constructor'], /"constructor": it is not a bundled plugin/],
  [['./missing.mjs'], /"\.\/missing\.mjs": there is no file \//],
  [['./examples'], /"\.\/examples": .*is a folder/],
  [['clock', 'clock'], /"clock": another plugin is named "clock"/],
  [['clock', null], /number 2: must be an object/],
  [[{ hooks: {} }], /number 1: name: give the plugin a name/],
  [[{ name: 'Caller' }], /"Caller": name: "caller" is reserved/],
  [[{ name: 'a">' }], /name: use 1 to 64/],
  [
    [{ name: 'a', hooks: { preLlmCall() {} } }],
    /"a": hooks: preLlmCall is not one of pre_turn, pre_llm_call, pre_tool_call, post_tool_call, on_/,
  ],
  [[{ name: 'a', pre_llm_call() {} }], /"a": pre_llm_call is not one of name, history, hooks, tools/],
  [[{ name: 'a', hooks: { on_event: 'x' } }], /"a": hooks.on_event: must be a function/],
  [[{ name: 'a', tools: [{ ...tool, name: 'a b' }] }], /"a": tools.0.name: use 1 to 128/],
  [[{ name: 'a', tools: [{ ...tool, run: undefined }] }], /"a": tools.0.run: must be a function/],
  [[{ name: 'a', tools: [{ ...tool, input_schema: { type: 'string' } }] }], /"a": tools.0.input_schema.type/],
  [[{ name: 'a', tools: [{ ...tool, input_schema: { type: 'object', $ref: '#/no' } }] }], /"a": .*look.*#\/no/],
  [['a', 'b'].map((name) => ({ name, tools: [tool] })), /"b": there is already a tool named "look"/],
])('refuses %j, naming the plugin and the fault', async (specs, message) => {
  await expect(loadPlugins(specs, {})).rejects.toThrow(message);
});

it.each([
  ['export const name = "x"', /broken\.mjs": it has no default export/],
  ['throw new Error("no licence")', /broken\.mjs": no licence/],
  ['export default {', /broken\.mjs": /],
])('refuses the module %j', async (text, message) => {
  const app = await withFiles({ 'broken.mjs': text });
  await expect(loadPlugins([path.join(app.dir, 'broken.mjs')], {})).rejects.toThrow(message);
});
