import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Midturn } from '../client/client.ts';
import { escapeControlCodes } from '../client/terminal/text.ts';
import { parseSettings, type Settings, type SettingsInput } from '../config.ts';
import { planFor } from '../eval/plan.ts';
import { announce, reportOn } from '../eval/report.ts';
import { type Result, runSuite } from '../eval/suite.ts';
import { TASKS, type Task } from '../eval/tasks.ts';
import { planText, progressText, reportText } from '../eval/text.ts';
import { createServer, type Server } from '../index.ts';
import { DEMO_MODEL } from '../providers/demo.ts';
import { withDemoIfUnconfigured } from './first-run.ts';

const NEEDS_MODEL =
  'The demo model is a script, so there is nothing to measure. Set ANTHROPIC_API_KEY, or for a local server set ' +
  'OPENAI_BASE_URL and give --provider openai --model NAME.';

interface Flags {
  tasks?: string;
  repeats?: string;
  budget?: string;
  json?: boolean;
  'dry-run'?: boolean;
}

/** The plan and the progress go to stderr, and the report to stdout. Whatever stops the runs, there is a report. */
export async function evaluate(given: SettingsInput, flags: Flags): Promise<number> {
  const settings = parseSettings(withDemoIfUnconfigured(given));
  const repeats = wholeNumber('repeats', flags.repeats, 1000) ?? 3;
  const plan = planFor(tasksNamed(flags.tasks), repeats, wholeNumber('budget', flags.budget, 1e12));
  const interrupt = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => interrupt.abort());
  // A reader that has gone must not leave the data folder behind, or the runs spending.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => interrupt.abort());

  return withServer(settings, async (server) => {
    if (server.model === DEMO_MODEL) throw new Error(NEEDS_MODEL);
    const announcement = announce({ provider: settings.provider, model: server.model }, plan);
    if (flags['dry-run']) {
      console.log(flags.json ? json(announcement) : planText(announcement));
      return 0;
    }
    console.error(`${planText(announcement)}\n`);
    const onResult = (result: Result, number: number) =>
      console.error(escapeControlCodes(progressText(result, number, plan.runs)));
    const results = await runSuite(new Midturn(server), plan, { signal: interrupt.signal, onResult });
    const report = reportOn(announcement, results);
    console.log(flags.json ? json(report) : `\n${reportText(report)}`);
    if (report.stopped === 'signal') return 130;
    return report.stopped || !report.runs.some(({ status }) => status === 'graded') ? 1 : 0;
  });
}

/** JSON escapes only some of the characters that a terminal obeys, and a provider's error may have the others. */
const json = (value: object): string => escapeControlCodes(JSON.stringify(value, null, 2));

function wholeNumber(flag: string, given: string | undefined, most: number): number | undefined {
  if (given === undefined) return undefined;
  if (/^\d+$/.test(given) && Number(given) >= 1 && Number(given) <= most) return Number(given);
  throw new Error(`Bad --${flag}: use a whole number from 1 to ${most}, in digits alone.`);
}

function tasksNamed(given: string | undefined): Task[] {
  if (given === undefined) return TASKS;
  const known = TASKS.map(({ name }) => name);
  const names = given.split(',').map((name) => name.trim());
  const unknown = names.find((name) => !known.includes(name));
  if (unknown === undefined) return TASKS.filter(({ name }) => names.includes(name));
  throw new Error(`Bad --tasks: there is no task ${JSON.stringify(unknown)}. Choose from: ${known.join(', ')}.`);
}

/** Allows some thinking, and bounds how far one reply can overshoot the budget. */
const MAX_OUTPUT_TOKENS = 4096;

/** Runs `use` with a server on a temporary data folder, which has only the user's settings for calling the model. */
async function withServer<T>(settings: Settings, use: (server: Server) => Promise<T>): Promise<T> {
  const { provider, model, contextWindow, maxOutputTokens = MAX_OUTPUT_TOKENS, modelTimeoutMs, retryBaseMs } = settings;
  const allowed = { provider, model, contextWindow, maxOutputTokens, modelTimeoutMs, retryBaseMs };
  const dataDir = fs.mkdtempSync(path.join(os.tmpdir(), 'midturn-eval-'));
  try {
    const server = await createServer({ ...allowed, dataDir, port: 0, logLevel: 'silent', shutdownGraceMs: 0 });
    return await use(server).finally(() => server.close());
  } finally {
    fs.rmSync(dataDir, { recursive: true, force: true, maxRetries: 5 });
  }
}
