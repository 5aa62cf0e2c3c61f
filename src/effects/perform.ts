import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { NOTHING_REWOUND } from '../checkpoints/messages.ts';
import { TYPICAL_BYTES_PER_TOKEN } from '../content/size.ts';
import { hasSpentBudget, limitsOf } from '../db/owners.ts';
import type { Reads } from '../db/reads.ts';
import { messageView } from '../db/views.ts';
import { rootIdOf, tenantOf } from '../ids.ts';
import { logModelEvent } from '../log.ts';
import { withoutUnsendableImages } from '../prompt/omissions.ts';
import { callIdsIn, type Window } from '../prompt/window.ts';
import { isUnavailable, Refusal } from '../protocol/errors.ts';
import { messageOf } from '../protocol/text.ts';
import { checkClientInput, outputFault } from '../tools/untrusted-schemas.ts';
import { readProjectNotes } from '../workspace/project-notes.ts';
import type { Effect, EffectContext, Report, Services } from './effect.ts';
import { runTool } from './run-tool.ts';

/** Shared, because making an error for each abort would capture a stack that nobody reads. */
const STOPPED = new DOMException('The work is no longer wanted.', 'AbortError');

/**
 * Closing a request takes about as long as making one, so a reply that a steer cuts is closed this much later, when the
 * next request has usually gone out. A request with no reply yet is stopped at once, since it may not have been sent.
 */
const CLOSE_CUT_REPLY_MS = 5;

type Listener = Pick<EffectContext, 'report' | 'committed'> & { onStoreAway(): void };

/** Runs one session's effects, at most one for each key. This is the one place where a stale report is dropped. */
export class Effects {
  readonly #services: Services;
  readonly #listener: Listener;
  readonly #controllers = new Map<string, AbortController>();
  /** The latest model request whose reply has begun. */
  #replying: AbortController | undefined;

  constructor(services: Services, listener: Listener) {
    this.#services = services;
    this.#listener = listener;
  }

  /**
   * Stops the effect that has this key, and starts the given one in its place. The work itself starts or is aborted
   * a moment later, so that nothing can report while the session is in the middle of an input.
   */
  set(key: string, effect: Effect | null): void {
    const stopped = this.#controllers.get(key);
    this.#controllers.delete(key);
    if (stopped) {
      const abort = () => stopped.abort(STOPPED);
      if (stopped === this.#replying && effect?.type === 'ask_model') setTimeout(abort, CLOSE_CUT_REPLY_MS);
      else queueMicrotask(abort);
    }
    if (!effect) return;
    const controller = new AbortController();
    this.#controllers.set(key, controller);
    queueMicrotask(() => void this.#run(key, effect, controller));
  }

  stopAll(): void {
    for (const key of this.#controllers.keys()) this.set(key, null);
  }

  async #run(key: string, effect: Effect, controller: AbortController): Promise<void> {
    let isDone = false;
    const isWanted = () => !isDone && this.#controllers.get(key) === controller;
    const report = (report: Report) => {
      if (!isWanted()) return;
      if (report.type === 'model_event') this.#replying = controller;
      this.#listener.report(report);
    };
    const context = {
      services: this.#services,
      signal: controller.signal,
      report,
      committed: this.#listener.committed,
    };
    const performed = this.#services.traces.around(effect, context, (traced) => perform(effect, traced));
    const last = await performed.catch((error): Report => {
      if (isWanted() && isUnavailable(error)) this.#listener.onStoreAway();
      if (isWanted()) this.#services.log.error({ err: error, effect: effect.type }, 'an effect failed');
      return { type: 'effect_failed', message: messageOf(error) };
    });
    if (!isWanted()) return;
    isDone = true;
    // A tool's signal outlives its call, so that the end of the turn reaches any work that it left running.
    if (effect.type !== 'run_tool') this.#controllers.delete(key);
    this.#listener.report(last);
  }
}

type Performer<Type> = (effect: Effect & { type: Type }, context: EffectContext) => Promise<Report>;

/** Carries out an effect, and returns its last report. */
async function perform(effect: Effect, context: EffectContext): Promise<Report> {
  switch (effect.type) {
    case 'load_history':
      return loadHistory(effect, context);
    case 'load_prompt':
      return loadPrompt(effect, context);
    case 'gather_context':
      return gatherContext(effect, context);
    case 'ask_model':
      return askModel(effect, context);
    case 'check_turn':
      // If a hook kills the server, the count of a turn's crashes has to be in the store.
      await context.committed();
      return { type: 'turn_checked', ...(await context.services.plugins.checkTurn(effect.facts, context.signal)) };
    case 'check_owner':
      return checkOwner(effect, context);
    case 'check_output':
      return { type: 'output_checked', fault: await outputFault(effect.tenant, effect.schema, effect.reply) };
    case 'check_call':
      return checkCall(effect, context);
    case 'run_tool':
      return runTool(effect, context);
    case 'load_job': {
      await context.committed();
      const row = await context.services.store.read.job(effect.session_id, effect.id);
      return { type: 'job_loaded', call_id: effect.call_id, row };
    }
    case 'rewind':
      return rewind(effect, context);
    case 'timer':
      return sleep(effect.ms, effect.report, { signal: context.signal });
  }
}

const REWIND_ATTEMPTS = 3;

/** A worker that dies leaves the files half restored, and the next one finishes that. */
const rewind: Performer<'rewind'> = async ({ id, target, request }, { services, signal, committed }) => {
  await committed();
  for (let attempt = 1; ; attempt++) {
    try {
      signal.throwIfAborted();
      return { type: 'rewound', result: await services.checkpoints.rewind(target, request, id), error: null };
    } catch (error) {
      if (isUnavailable(error) && attempt < REWIND_ATTEMPTS) continue;
      const code = error instanceof Refusal ? error.code : 'unavailable';
      return { type: 'rewound', result: NOTHING_REWOUND, error: { code, message: messageOf(error) } };
    }
  }
};

/** Only an owner with a budget has to wait until the session's own usage is in the store. */
const checkOwner: Performer<'check_owner'> = async ({ owner }, { services: { store, settings }, committed }) => {
  let row = await store.read.owner(owner);
  if (limitsOf(row, settings).token_budget !== null) row = await committed().then(() => store.read.owner(owner));
  return { type: 'owner_checked', isSpent: row.erased_at !== null || hasSpentBudget(row, settings) };
};

const checkCall: Performer<'check_call'> = async ({ facts, definition }, { services, signal, committed }) => {
  await committed();
  const verdict = await services.plugins.checkCall(facts, signal);
  const misfit =
    definition && verdict.blocked === undefined
      ? await checkClientInput(tenantOf(facts.owner, facts.session_id), definition, facts.input)
      : undefined;
  return { type: 'call_checked', call_id: facts.call_id, misfit, ...verdict };
};

const loadPrompt: Performer<'load_prompt'> = async (effect, { services: { budget, store }, signal }) => {
  const row = await budget.whenThereIsRoom(effect, signal, () => store.read.turn(effect.session_id, effect.turn_id));
  if (!row?.input) throw new Error("The turn's prompt is not in the store.");
  return { type: 'prompt_loaded', content: row.input.content, output_schema: row.output_schema };
};

const loadHistory: Performer<'load_history'> = async (effect, context) => {
  const { tenant, session_id, choice, history, cached, project, capture } = effect;
  if (capture) context.services.checkpoints.prepare(capture.target, capture.turn, context.signal);
  const [{ read }, { budget }] = [context.services.store, context.services];
  const limits = await context.services.providerFor(choice).limits(choice.model);
  // The notes are in every request, so they may take about a quarter of the window at most.
  const maxLength = (limits.window / 4) * TYPICAL_BYTES_PER_TOKEN;
  const notes = project && (await readProjectNotes(project.workdir, project.folders, Math.floor(maxLength)));
  if (!cached.window || !cached.persistedSteers) await context.committed();
  const persistedSteers = cached.persistedSteers ?? (await read.persistedSteers(session_id));
  const window =
    cached.window ??
    (await budget.whenThereIsRoom({ tenant, bytes: history.bytes }, context.signal, () => readWindow(read, effect)));
  return { type: 'history_loaded', limits, window, persistedSteers, notes };
};

async function readWindow(read: Reads, effect: Effect & { type: 'load_history' }): Promise<Window> {
  const { session_id: id, history, hasJobs, hasFamily } = effect;
  const { summarised, length } = history;
  const summary = summarised > 0 ? await read.summary(id, summarised) : undefined;
  const task = summary?.task ? await read.message(id, summary.task) : undefined;
  const messages = await read.messagesBetween(id, summarised + 1, length, withoutUnsendableImages(history));
  const notices = hasJobs ? await read.notices(id, summary?.last_reply ?? 0) : [];
  const callIds = new Set([...(summary || hasFamily ? await read.callIds(rootIdOf(id)) : []), ...callIdsIn(messages)]);
  return { summary, task, messages, notices, callIds, last: messages.at(-1) ?? (await read.message(id, length)) };
}

const gatherContext: Performer<'gather_context'> = async ({ facts, summarised, recent }, context) => {
  const { plugins, store } = context.services;
  const needsOlder = plugins.needsHistory && summarised > 0;
  if (needsOlder) await context.committed();
  const older = needsOlder ? await store.read.messagesBetween(facts.session_id, 1, summarised) : [];
  const history = () => [...older, ...recent].map(messageView);
  return { type: 'context_gathered', ...(await plugins.gatherContext({ ...facts, history }, context.signal)) };
};

const askModel: Performer<'ask_model'> = async ({ request, ids }, { services, signal, report, committed }) => {
  // The journal sends its batch at the end of this iteration. The request is then made while the disk syncs.
  await setImmediate();
  const provider = services.providerFor(request);
  await provider.stream(request, signal, (event) => {
    report({ type: 'model_event', event });
    logModelEvent(services.log, ids, event);
    if (event.type === 'block_start' && event.block?.type === 'tool_use')
      services.toolbox.onCallBegun?.(event.block.name);
    // No text goes out before the draft's id is committed, or a crash could leave viewers with text to keep.
    return event.type === 'begin' ? committed() : undefined;
  });
  return { type: 'model_done', limits: await provider.limits(request.model) };
};
