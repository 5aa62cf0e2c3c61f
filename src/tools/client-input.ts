// Checks the input of a client's call. Its schema came over HTTP, and one pattern in it can take minutes, so the check
// runs in a thread and within a time limit.
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import type { ErrorObject } from 'ajv';
import type { ToolDefinition } from '../protocol/tools.ts';
import { Slots } from '../slots.ts';
import { AJV_OPTIONS, describeMisfit, MAX_FAULTS } from './input.ts';

const TIME_LIMIT_MS = 2000;
const THREAD_IDLE_MS = 60_000;

/**
 * The thread's code is text, so that it needs no file of its own beside the source, the library and the bundle. A schema that cannot
 * be compiled, such as one with a `$ref` to another document, is left to the client.
 */
const THREAD = `
  const { parentPort, workerData: { ajv, options, maxFaults } } = require('node:worker_threads');
  const { Ajv2020 } = require(ajv);
  parentPort.on('message', ({ schema, input }) => {
    let fits;
    try {
      fits = new Ajv2020(options).compile({ ...schema, $async: false });
    } catch {
      return parentPort.postMessage([]);
    }
    parentPort.postMessage(fits(input) ? [] : fits.errors.slice(0, maxFaults));
  });
  parentPort.postMessage('ready');`;

/** A check that runs to its limit holds up one thread, and the other takes the rest. */
const checks = new Slots(2);
const idle = new Map<Worker, NodeJS.Timeout>();

/** Returns what is wrong with the input, if anything is. */
export async function checkClientInput(tool: ToolDefinition, input: unknown): Promise<string | undefined> {
  const release = await checks.take();
  try {
    const errors = await checkInThread(await takeThread(), tool.input_schema, input);
    if (!errors) return `The input could not be checked against the schema of ${tool.name} in time. Try a simpler one.`;
    return errors.length > 0 ? describeMisfit(tool.name, errors) : undefined;
  } finally {
    release();
  }
}

async function takeThread(): Promise<Worker> {
  for (const [thread, timer] of idle) {
    clearTimeout(timer);
    idle.delete(thread);
    return thread;
  }
  const ajv = createRequire(import.meta.url).resolve('ajv/dist/2020.js');
  const workerData = { ajv, options: { ...AJV_OPTIONS, logger: false }, maxFaults: MAX_FAULTS };
  const thread = new Worker(THREAD, { eval: true, execArgv: [], env: {}, workerData });
  await once(thread, 'message');
  return thread;
}

/** Returns undefined if the thread ran out of time or of stack, and then ends it. */
async function checkInThread(thread: Worker, schema: object, input: unknown): Promise<ErrorObject[] | undefined> {
  const end = () => {
    idle.delete(thread);
    void thread.terminate();
  };
  try {
    thread.postMessage({ schema, input });
    const [errors] = await once(thread, 'message', { signal: AbortSignal.timeout(TIME_LIMIT_MS) });
    thread.unref();
    idle.set(thread, setTimeout(end, THREAD_IDLE_MS).unref());
    return errors;
  } catch {
    return void end();
  }
}
