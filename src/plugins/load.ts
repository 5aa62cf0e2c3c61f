import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import * as z from 'zod';
import type { Recall } from '../db/recall.ts';
import { describeIssues } from '../protocol/errors.ts';
import { isObject, messageOf } from '../protocol/text.ts';
import { ToolDefinition } from '../protocol/tools.ts';
import { checkingInput, compileSchema } from '../tools/input.ts';
import { schemaFault } from '../tools/schema.ts';
import type { Plugin } from './plugin.ts';

interface Dependencies {
  openRecall(): Promise<Recall>;
}

/** Imported on demand, so that a plugin that is off costs nothing. */
const BUNDLED = new Map<string, (deps: Dependencies) => Promise<Plugin>>([
  ['clock', async () => (await import('./bundled/clock.ts')).clock],
  // Every session has project notes unless it turns them off, so naming them adds nothing.
  ['project-notes', async () => ({ name: 'project-notes' })],
  ['recall', async ({ openRecall }) => (await import('./bundled/recall.ts')).recall(await openRecall())],
]);

const callable = z.custom((value) => typeof value === 'function', 'must be a function');

/** An object that has no other keys, and whose error lists the right ones. */
const exactly = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `${issue.keys.join(', ')} is not one of ${Object.keys(shape).join(', ')}`
        : `must be an object such as {${Object.keys(shape).join(', ')}}`,
  });

const Shape = exactly({
  // A name is shown in fences, events and metrics, so it contains nothing that would need escaping.
  name: z
    .string('give the plugin a name')
    .regex(/^[\w@][\w@./ -]{0,63}$/, 'use 1 to 64 letters, digits, spaces or any of _ - . / @')
    .refine((name) => name.trim().toLowerCase() !== 'caller', '"caller" is reserved for the context of a request'),
  history: z.boolean().optional(),
  hooks: exactly({
    pre_turn: callable,
    pre_llm_call: callable,
    pre_tool_call: callable,
    post_tool_call: callable,
    on_event: callable,
  })
    .partial()
    .optional(),
  tools: z.array(exactly({ ...ToolDefinition.shape, read_only: z.boolean().optional(), run: callable })).optional(),
});

/** Loads and checks plugins, in order. Any fault is thrown with the plugin's name, and stops start-up. */
export async function loadPlugins(specs: readonly (string | Plugin)[], deps: Dependencies): Promise<Plugin[]> {
  const plugins: Plugin[] = [];
  for (const [i, spec] of specs.entries()) {
    try {
      const plugin = await check(typeof spec === 'string' ? await find(spec, deps) : spec);
      refuseClashes(plugin, plugins);
      plugins.push(plugin);
    } catch (cause) {
      const name = typeof spec === 'string' ? spec : isObject(spec) && spec.name;
      const which = name && typeof name === 'string' ? `"${name}"` : `number ${i + 1}`;
      throw new Error(`Cannot load the plugin ${which}: ${messageOf(cause)}`, { cause });
    }
  }
  return plugins;
}

async function find(spec: string, deps: Dependencies): Promise<unknown> {
  const bundled = BUNDLED.get(spec);
  if (bundled) return bundled(deps);
  const module: { default?: unknown } = await import(await locate(spec));
  if (module.default === undefined) throw new Error('it has no default export. Add `export default {name, hooks}`');
  return module.default;
}

/** Paths and packages are both found from the working directory, and not from where Midturn is installed. */
async function locate(spec: string): Promise<string> {
  if (spec.startsWith('file:')) return spec;
  // No shell expands a "~" that follows a comma.
  const file = path.resolve(spec.replace(/^~(?=\/)/, homedir));
  const isPath = /^[.~]/.test(spec) || path.isAbsolute(spec);
  const found = statSync(file, { throwIfNoEntry: false });
  if (found?.isFile() && (isPath || /\.[cm]?[jt]s$/.test(spec))) return pathToFileURL(file).href;
  if (isPath) throw new Error(found ? `${file} is a folder. Name the module in it` : `there is no file ${file}`);

  const { resolve } = await import('import-meta-resolve');
  try {
    return resolve(spec, pathToFileURL(path.join(process.cwd(), path.sep)).href);
  } catch (cause) {
    if (!isObject(cause) || cause.code !== 'ERR_MODULE_NOT_FOUND') throw cause;
    const bundled = [...BUNDLED.keys()].join(', ');
    throw new Error(`it is not a bundled plugin (${bundled}), nor a file or package in ${process.cwd()}`, { cause });
  }
}

async function check(candidate: unknown): Promise<Plugin> {
  const { error } = Shape.safeParse(candidate);
  if (error) throw new Error(describeIssues(error));
  // Not the parsed copy: a hook keeps the `this` that it was written with.
  const { name, history, hooks, tools = [] } = candidate as Plugin;
  // A broken schema must stop start-up, and not the tool's first call or every request to the model.
  const fault = tools.map(schemaFault).find(Boolean);
  if (fault) throw new Error(fault);
  await Promise.all(tools.map(compileSchema));
  return { name, history, hooks, tools: tools.map((tool) => checkingInput(tool)) };
}

function refuseClashes(plugin: Plugin, earlier: Plugin[]): void {
  if (earlier.some(({ name }) => name === plugin.name)) throw new Error(`another plugin is named "${plugin.name}"`);
  const names = [...earlier, plugin].flatMap(({ tools = [] }) => tools.map((tool) => tool.name));
  const repeated = names.find((name, i) => names.indexOf(name) < i);
  if (repeated) throw new Error(`there is already a tool named "${repeated}"`);
}
