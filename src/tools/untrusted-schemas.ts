// Checks values against schemas that came over HTTP. One pattern in such a schema can take minutes, so the check runs in
// a thread, within limits of time and memory. `tenant` says whose it is, since each gets one thread at a time.
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import type { ErrorObject } from 'ajv';
import { parseOutput } from '../protocol/output.ts';
import type { ToolDefinition } from '../protocol/tools.ts';
import type { OutputSchema } from '../protocol/turns.ts';
import { FairSlots } from '../slots.ts';
import { AJV_OPTIONS, describeMisfit, listFaults, MAX_FAULTS } from './input.ts';
import { draftFault } from './schema.ts';

const TIME_LIMIT_MS = 2000;
const THREAD_IDLE_MS = 60_000;

/** The thread's code is text, so that it needs no file of its own beside the source, the library and the bundle. */
const THREAD = `
  const { parentPort, workerData: { ajv, options, maxFaults } } = require('node:worker_threads');
  const { Ajv2020 } = require(ajv);
  parentPort.on('message', ({ schema, value }) => {
    let fits;
    try {
      fits = new Ajv2020(options).compile({ ...schema, $async: false });
    } catch (error) {
      return parentPort.postMessage({ errors: [], schemaFault: error.message.slice(0, 500) });
    }
    parentPort.postMessage({ errors: fits(value) ? [] : fits.errors.slice(0, maxFaults) });
  });
  parentPort.postMessage('ready');`;

interface Verdict {
  errors: ErrorObject[];
  /** Why the schema could not be compiled. */
  schemaFault?: string;
}

const checks = new FairSlots({ perKey: 1, total: 4 });
const idle = new Map<Worker, NodeJS.Timeout>();

const check = (tenant: string, schema: object, value: unknown) =>
  checks.run(tenant, async () => checkInThread(await takeThread(), schema, value));

/** Returns what is wrong with the input. A schema that cannot be compiled, such as one with a `$ref` to another document, is left to the client. */
export async function checkClientInput(
  tenant: string,
  tool: ToolDefinition,
  input: unknown,
): Promise<string | undefined> {
  const verdict = await check(tenant, tool.input_schema, input);
  if (!verdict) return `The input could not be checked against the schema of ${tool.name} in time. Try a simpler one.`;
  return verdict.errors.length > 0 ? describeMisfit(tool.name, verdict.errors) : undefined;
}

/** Returns why no reply could be checked against a schema. */
export async function outputSchemaFault(tenant: string, schema: OutputSchema): Promise<string | undefined> {
  const fault = draftFault(schema);
  if (fault) return `it is not JSON Schema 2020-12: ${fault}`;
  const verdict = await check(tenant, schema, null);
  return verdict ? verdict.schemaFault : 'it takes too long to compile, or refers to itself without end';
}

/** Returns why a reply is not a value that fits the schema. */
export async function outputFault(tenant: string, schema: OutputSchema, reply: string): Promise<string | undefined> {
  const { value, fault } = parseOutput(reply);
  if (fault) return fault;
  const verdict = await check(tenant, schema, value);
  if (!verdict) return 'it could not be checked against the schema in time';
  return verdict.errors.length > 0 ? listFaults('output', verdict.errors) : verdict.schemaFault;
}

async function takeThread(): Promise<Worker> {
  for (const [thread, timer] of idle) {
    clearTimeout(timer);
    idle.delete(thread);
    return thread;
  }
  const ajv = createRequire(import.meta.url).resolve('ajv/dist/2020.js');
  const workerData = { ajv, options: { ...AJV_OPTIONS, logger: false, ownProperties: true }, maxFaults: MAX_FAULTS };
  const resourceLimits = { maxOldGenerationSizeMb: 128 };
  const thread = new Worker(THREAD, { eval: true, execArgv: [], env: {}, workerData, resourceLimits });
  await once(thread, 'message');
  return thread;
}

/** Returns undefined if the thread ran out of time, stack or memory, and then ends it. */
async function checkInThread(thread: Worker, schema: object, value: unknown): Promise<Verdict | undefined> {
  const end = () => {
    idle.delete(thread);
    void thread.terminate();
  };
  try {
    thread.postMessage({ schema, value });
    const [verdict] = await once(thread, 'message', { signal: AbortSignal.timeout(TIME_LIMIT_MS) });
    thread.unref();
    idle.set(thread, setTimeout(end, THREAD_IDLE_MS).unref());
    return verdict;
  } catch {
    return void end();
  }
}
