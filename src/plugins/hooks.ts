import { setMaxListeners } from 'node:events';
import type { Logger } from '../log.ts';
import type { InputBlock, Message } from '../protocol/content.ts';
import type { Event, EventOf } from '../protocol/events.ts';
import { textBlock } from '../protocol/text.ts';
import { contentOf, contextOf, type Decision, decisionOf, InvalidResult } from './answers.ts';
import { type Frozen, frozenCopy } from './frozen.ts';
import type { Hooks, OnEvent, Plugin, PreLlmCall, PreToolCall, PreTurn } from './plugin.ts';

type Hook = keyof Hooks;
type Reason = EventOf<'plugin.failed'>['reason'];

export interface Failure<Of extends Hook = EventOf<'plugin.failed'>['hook']> {
  plugin: string;
  hook: Of;
  reason: Reason;
}

interface Options {
  timeoutMs: number;
  log: Logger;
  onFailure(failure: Failure<Hook>): void;
}

export type PromptFacts = Omit<PreTurn, 'signal'>;
export type TurnFacts = Omit<PreLlmCall, 'signal' | 'conversation_history'>;
export type CallFacts = Omit<PreToolCall, 'signal'>;

export type Gathered = { context: { source: string; text: string }[]; failures: Failure[] };

export type Objection = { blocked?: string; failure?: Failure };
export type CallCheck = Objection & Omit<Decision, 'block'>;

type Output = { content: InputBlock[]; is_error: boolean; partial: boolean };
export type OutputFilter = (output: Output) => Promise<{ content: InputBlock[]; failure?: Failure }>;

type HookResult<T, Of extends Hook> =
  { is: 'answered'; value: T } | { is: 'failed'; failure: Failure<Of> } | { is: 'interrupted' };

const INTERRUPTED = 'Not run: the turn was interrupted.';

const HOW_IT_FAILED: Record<Reason, string> = {
  threw: 'threw an error',
  timeout: 'timed out',
  invalid_result: 'gave an invalid result',
};

/** Calls the plugins' hooks. Whatever a hook throws, returns or leaves hanging, no method here rejects or hangs. */
export class Plugins {
  readonly #plugins: readonly Plugin[];
  readonly #options: Options;
  readonly #notifying = new Set<Promise<unknown>>();

  constructor(plugins: readonly Plugin[], options: Options) {
    this.#plugins = plugins;
    this.#options = options;
  }

  get needsHistory(): boolean {
    return this.#having('pre_llm_call').some(({ history }) => history !== false);
  }

  has(hook: Hook): boolean {
    return this.#plugins.some(({ hooks }) => hooks?.[hook]);
  }

  /** Asks every plugin at once. The texts keep plugin order, and are neither cut nor fenced yet. */
  async gatherContext(
    { history, ...turn }: TurnFacts & { history(): readonly Message[] },
    interrupt: AbortSignal,
  ): Promise<Gathered> {
    // Each hook listens for the interrupt, and past ten listeners Node would warn of a leak.
    setMaxListeners(Number.POSITIVE_INFINITY, interrupt);
    const facts = frozenCopy(turn);
    let messages: Frozen<Message[]> | undefined;
    const argumentWith = (signal: AbortSignal, withHistory: boolean): PreLlmCall => ({
      ...facts,
      signal,
      get conversation_history() {
        if (!withHistory) return Object.freeze([]);
        messages ??= frozenCopy(history());
        return messages;
      },
    });
    const asked = this.#having('pre_llm_call').map(async ({ name, hooks, history: withHistory = true }) => {
      const result = await this.#call(name, 'pre_llm_call', interrupt, async (signal) => {
        return contextOf(await hooks?.pre_llm_call?.(Object.freeze(argumentWith(signal, withHistory))));
      });
      return { name, result };
    });

    const { context, failures }: Gathered = { context: [], failures: [] };
    for (const { name, result } of await Promise.all(asked)) {
      if (result.is === 'failed') failures.push(result.failure);
      if (result.is === 'answered' && result.value) context.push({ source: name, text: result.value });
    }
    return { context, failures };
  }

  /** Asks one plugin after another, until one does not let the turn start. `blocked` is its error's message. */
  async checkTurn(turn: PromptFacts, interrupt: AbortSignal): Promise<Objection> {
    const facts = frozenCopy(turn);
    for (const { name, hooks } of this.#having('pre_turn')) {
      const result = await this.#call(name, 'pre_turn', interrupt, async (signal) => {
        return decisionOf(await hooks?.pre_turn?.(Object.freeze({ ...facts, signal })), 'block').block;
      });
      if (result.is === 'interrupted') return { blocked: INTERRUPTED };
      if (result.is === 'failed')
        return { blocked: `Blocked: ${failing(result.failure)} while checking this turn.`, failure: result.failure };
      if (result.value) return { blocked: result.value };
    }
    return {};
  }

  /** Asks each plugin until one blocks the call, whose result is then `blocked`. Otherwise all `ask` and `env` count. */
  async checkCall(call: CallFacts, interrupt: AbortSignal): Promise<CallCheck> {
    const facts = frozenCopy(call);
    const passed: CallCheck = {};
    for (const { name, hooks } of this.#having('pre_tool_call')) {
      const result = await this.#call(name, 'pre_tool_call', interrupt, async (signal) => {
        return decisionOf(await hooks?.pre_tool_call?.(Object.freeze({ ...facts, signal })), 'block', 'ask', 'env');
      });
      if (result.is === 'interrupted') return { blocked: INTERRUPTED };
      if (result.is === 'failed')
        return { blocked: `Blocked: ${failing(result.failure)} while checking this call.`, failure: result.failure };
      const { block, ask, env } = result.value;
      if (block) return { blocked: `Blocked by the plugin "${name}": ${block}` };
      if (ask) passed.ask = passed.ask ? `${passed.ask}\n${ask}` : ask;
      if (env) passed.env = { ...passed.env, ...env };
    }
    return passed;
  }

  /** Returns the filter for a call's output, if any plugin has one. Each plugin is shown what the one before it made. */
  outputFilter(call: CallFacts, interrupt?: AbortSignal): OutputFilter | undefined {
    if (!this.has('post_tool_call')) return undefined;
    const facts = frozenCopy(call);
    return async ({ content, ...rest }) => {
      for (const { name, hooks } of this.#having('post_tool_call')) {
        const given = { ...facts, ...rest, content: frozenCopy(content) };
        const result = await this.#call(name, 'post_tool_call', interrupt, async (signal) => {
          return contentOf(await hooks?.post_tool_call?.(Object.freeze({ ...given, signal })));
        });
        if (result.is === 'interrupted') return { content: [] };
        if (result.is === 'failed') {
          const withheld = `[The call ran, but its output is withheld: ${failing(result.failure)} while checking it.]`;
          return { content: [textBlock(withheld)], failure: result.failure };
        }
        content = result.value ?? content;
      }
      return { content };
    };
  }

  notify(event: Event): void {
    if (!this.has('on_event')) return;
    if (event.type === 'text.delta' || event.type === 'thinking.delta' || event.type === 'tool.output') return;
    const copy: OnEvent['event'] = frozenCopy(event);
    for (const { name, hooks } of this.#having('on_event')) {
      const call: Promise<unknown> = this.#call(name, 'on_event', undefined, async (signal) => {
        await hooks?.on_event?.(Object.freeze({ event: copy, signal }));
      }).then(() => this.#notifying.delete(call));
      this.#notifying.add(call);
    }
  }

  /** Waits until each `on_event` hook in flight has finished or timed out. */
  async notified(): Promise<void> {
    await Promise.all(this.#notifying);
  }

  #having(hook: Hook): Plugin[] {
    return this.#plugins.filter(({ hooks }) => hooks?.[hook]);
  }

  /** Runs one hook until it settles, its time is up or the turn is interrupted. Only the first of these counts. */
  #call<T, Of extends Hook>(
    plugin: string,
    hook: Of,
    interrupt: AbortSignal | undefined,
    run: (signal: AbortSignal) => Promise<T>,
  ) {
    return new Promise<HookResult<T, Of>>((resolve) => {
      if (interrupt?.aborted) return resolve({ is: 'interrupted' });
      const controller = new AbortController();
      let ended = false;
      const end = (result: HookResult<T, Of>, error?: unknown) => {
        if (ended) return;
        ended = true;
        clearTimeout(timer);
        interrupt?.removeEventListener('abort', onInterrupt);
        resolve(result);
        if (result.is === 'failed') this.#report(result.failure, error);
      };
      const fail = (reason: Reason, error?: unknown) => end({ is: 'failed', failure: { plugin, hook, reason } }, error);
      const onInterrupt = () => {
        end({ is: 'interrupted' });
        controller.abort(interrupt?.reason);
      };
      const timer = setTimeout(() => {
        fail('timeout');
        controller.abort(new DOMException(`${hook} took over ${this.#options.timeoutMs} ms`, 'TimeoutError'));
      }, this.#options.timeoutMs).unref();
      interrupt?.addEventListener('abort', onInterrupt);
      run(controller.signal).then(
        (value) => end({ is: 'answered', value }),
        (error) => fail(error instanceof InvalidResult ? 'invalid_result' : 'threw', error),
      );
    });
  }

  #report(failure: Failure<Hook>, error: unknown): void {
    const { log, onFailure } = this.#options;
    const withMessage = log.isLevelEnabled('debug') && failure.hook !== 'post_tool_call';
    log.warn({ ...failure, ...loggableFields(error, withMessage) }, 'plugin failed');
    onFailure(failure);
  }
}

const failing = ({ plugin, reason }: Failure): string => `the plugin "${plugin}" ${HOW_IT_FAILED[reason]}`;

/** An error's message may quote a steer, context or withheld output, so by default only its name and place are logged. */
function loggableFields(error: unknown, withMessage: boolean): Record<string, string | undefined> {
  if (error instanceof InvalidResult) return { hint: error.message };
  if (!(error instanceof Error)) return { message: withMessage && typeof error === 'string' ? error : undefined };
  const { name, message, stack } = error;
  const frames = typeof stack === 'string' ? stack.split(`${message}\n`)[1] : undefined;
  return { error: name, at: frames?.match(/^ +at (.*\d\)?)$/m)?.[1], message: withMessage ? message : undefined };
}
