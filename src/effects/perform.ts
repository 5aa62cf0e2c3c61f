import { setTimeout as sleep } from 'node:timers/promises';
import { messageView } from '../agent/views.ts';
import type { Reads } from '../db/reads.ts';
import type { HistoryState } from '../db/schema.ts';
import { logModelEvent } from '../log.ts';
import { withoutUnsendableImages } from '../prompt/omissions.ts';
import { callIdsIn, type Window } from '../prompt/window.ts';
import { checkClientInput } from '../tools/client-input.ts';
import type { Effect, EffectContext, Report } from './effect.ts';
import { runTool } from './run-tool.ts';

type Performer<Type> = (effect: Effect & { type: Type }, context: EffectContext) => Promise<Report>;

/** Carries out an effect, and gives its last report. */
export async function perform(effect: Effect, context: EffectContext): Promise<Report> {
  switch (effect.type) {
    case 'load_history':
      return loadHistory(effect, context);
    case 'gather_context':
      return gatherContext(effect, context);
    case 'ask_model':
      return askModel(effect, context);
    case 'check_turn':
      // If a hook kills the server, the count of a turn's crashes has to be in the store.
      await context.committed();
      return { type: 'turn_checked', ...(await context.runtime.plugins.checkTurn(effect.facts, context.signal)) };
    case 'check_call':
      return checkCall(effect, context);
    case 'run_tool':
      return runTool(effect, context);
    case 'load_job': {
      await context.committed();
      const row = await context.runtime.store.read.job(effect.session_id, effect.id);
      return { type: 'job_loaded', call_id: effect.call_id, row };
    }
    case 'timer':
      return sleep(effect.ms, effect.report, { signal: context.signal });
  }
}

const checkCall: Performer<'check_call'> = async ({ facts, clientTool }, { runtime, signal, committed }) => {
  await committed();
  const verdict = await runtime.plugins.checkCall(facts, signal);
  const misfit =
    clientTool && verdict.blocked === undefined ? await checkClientInput(clientTool, facts.input) : undefined;
  return { type: 'call_checked', call_id: facts.call_id, misfit, ...verdict };
};

const loadHistory: Performer<'load_history'> = async ({ session_id, choice, history, hasJobs, cached }, context) => {
  const { read } = context.runtime.store;
  const limits = await context.runtime.providerFor(choice).limits(choice.model);
  if (!cached.window || !cached.persistedSteers) await context.committed();
  const window = cached.window ?? (await readWindow(read, session_id, history, hasJobs));
  const persistedSteers = cached.persistedSteers ?? (await read.persistedSteers(session_id));
  return { type: 'history_loaded', limits, window, persistedSteers };
};

async function readWindow(read: Reads, id: string, history: HistoryState, hasJobs: boolean): Promise<Window> {
  const { summarised, length } = history;
  const summary = summarised > 0 ? await read.summary(id, summarised) : undefined;
  const task = summary?.task ? await read.message(id, summary.task) : undefined;
  const messages = await read.messagesBetween(id, summarised + 1, length, withoutUnsendableImages(history));
  const notices = hasJobs ? await read.notices(id, summary?.last_reply ?? 0) : [];
  const callIds = new Set([...(summary ? await read.callIds(id) : []), ...callIdsIn(messages)]);
  return { summary, task, messages, notices, callIds, last: messages.at(-1) ?? (await read.message(id, length)) };
}

const gatherContext: Performer<'gather_context'> = async ({ facts, summarised, recent }, context) => {
  const { plugins, store } = context.runtime;
  const needsOlder = plugins.needsHistory && summarised > 0;
  if (needsOlder) await context.committed();
  const older = needsOlder ? await store.read.messagesBetween(facts.session_id, 1, summarised) : [];
  const history = () => [...older, ...recent].map(messageView);
  return { type: 'context_gathered', ...(await plugins.gatherContext({ ...facts, history }, context.signal)) };
};

const askModel: Performer<'ask_model'> = async ({ request, ids }, { runtime, signal, report, committed }) => {
  const provider = runtime.providerFor(request);
  await provider.stream(request, signal, (event) => {
    report({ type: 'model_event', event });
    logModelEvent(runtime.log, ids, event);
    // No text goes out before the draft's id is committed, or a crash could leave viewers with text to keep.
    return event.type === 'begin' ? committed() : undefined;
  });
  return { type: 'model_done', limits: await provider.limits(request.model) };
};
