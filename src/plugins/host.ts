import { setMaxListeners } from 'node:events';
import type { Logger } from '../log.ts';
import type { Message } from '../protocol/content.ts';
import type { Event, EventOf } from '../protocol/events.ts';
import { isBlank, isObject } from '../protocol/text.ts';
import type { Frozen, Hooks, OnEvent, Plugin, PreLlmCall, PreToolCall } from './plugin.ts';

type Hook = keyof Hooks;
type Reason = EventOf<'plugin.failed'>['reason'];

export interface Failure<Of extends Hook = EventOf<'plugin.failed'>['hook']> {
  plugin: string;
  hook: Of;
  reason: Reason;
}

interface HostOptions {
  timeoutMs: number;
  log: Logger;
  onFailure(failure: Failure<Hook>): void;
}

export type TurnFacts = Omit<PreLlmCall, 'signal' | 'conversation_history'>;
export type CallFacts = Omit<PreToolCall, 'signal'>;

export type Gathered = { context: { source: string; text: string }[]; failures: Failure[] };

type HookResult<T> = { is: 'answered'; value: T } | { is: 'failed'; reason: Reason } | { is: 'interrupted' };

const HOW_IT_FAILED: Record<Reason, string> = {
  threw: 'threw an error',
  timeout: 'timed out',
  invalid_result: 'gave an invalid result',
};

/** Calls the plugins' hooks. Whatever a hook throws, returns or leaves hanging, no method here rejects or hangs. */
export class PluginHost {
  readonly #plugins: readonly Plugin[];
  readonly #options: HostOptions;
  readonly #notifying = new Set<Promise<unknown>>();

  constructor(plugins: readonly Plugin[], options: HostOptions) {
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
      if (result.is === 'failed') failures.push({ plugin: name, hook: 'pre_llm_call', reason: result.reason });
      if (result.is === 'answered' && result.value) context.push({ source: name, text: result.value });
    }
    return { context, failures };
  }

  /** Asks one plugin after another, until one does not let the call through. `blocked` is the call's whole result. */
  async checkCall(call: CallFacts, interrupt: AbortSignal): Promise<{ blocked?: string; failure?: Failure }> {
    const facts = frozenCopy(call);
    for (const { name, hooks } of this.#having('pre_tool_call')) {
      const result = await this.#call(name, 'pre_tool_call', interrupt, async (signal) => {
        return blockOf(await hooks?.pre_tool_call?.(Object.freeze({ ...facts, signal })));
      });
      if (result.is === 'interrupted') return { blocked: 'Not run: the turn was interrupted.' };
      if (result.is === 'failed') {
        const blocked = `Blocked: the plugin "${name}" ${HOW_IT_FAILED[result.reason]} while checking this call.`;
        return { blocked, failure: { plugin: name, hook: 'pre_tool_call', reason: result.reason } };
      }
      if (result.value) return { blocked: `Blocked by the plugin "${name}": ${result.value}` };
    }
    return {};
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
  #call<T>(plugin: string, hook: Hook, interrupt: AbortSignal | undefined, run: (signal: AbortSignal) => Promise<T>) {
    return new Promise<HookResult<T>>((resolve) => {
      if (interrupt?.aborted) return resolve({ is: 'interrupted' });
      const controller = new AbortController();
      let ended = false;
      const end = (result: HookResult<T>, error?: unknown) => {
        if (ended) return;
        ended = true;
        clearTimeout(timer);
        interrupt?.removeEventListener('abort', onInterrupt);
        resolve(result);
        if (result.is === 'failed') this.#report({ plugin, hook, reason: result.reason }, error);
      };
      const onInterrupt = () => {
        end({ is: 'interrupted' });
        controller.abort(interrupt?.reason);
      };
      const timer = setTimeout(() => {
        end({ is: 'failed', reason: 'timeout' });
        controller.abort(new DOMException(`${hook} took over ${this.#options.timeoutMs} ms`, 'TimeoutError'));
      }, this.#options.timeoutMs).unref();
      interrupt?.addEventListener('abort', onInterrupt);
      run(controller.signal).then(
        (value) => end({ is: 'answered', value }),
        (error) => end({ is: 'failed', reason: error instanceof InvalidResult ? 'invalid_result' : 'threw' }, error),
      );
    });
  }

  #report(failure: Failure<Hook>, error: unknown): void {
    const { log, onFailure } = this.#options;
    log.warn({ ...failure, ...loggableFields(error, log.isLevelEnabled('debug')) }, 'plugin failed');
    onFailure(failure);
  }
}

class InvalidResult extends Error {}

/** The text under the one key that an answer may have, if there is any. */
function onlyText(answer: unknown, key: string, expected: string): string | undefined {
  if (answer === undefined || answer === null) return undefined;
  // The tag rules out the likes of a returned Error or Map, which have no keys and would pass for "nothing".
  if (isObject(answer) && Object.prototype.toString.call(answer) === '[object Object]') {
    const { [key]: text = null, ...rest } = answer;
    if (Object.keys(rest).length === 0 && (text === null || typeof text === 'string')) return text?.toWellFormed();
  }
  throw new InvalidResult(`Return ${expected}, or nothing`);
}

function contextOf(answer: unknown): string | undefined {
  const whole = typeof answer === 'string' ? { context: answer } : answer;
  const text = onlyText(whole, 'context', 'a string or {context: string}');
  return text === undefined || isBlank(text) ? undefined : text;
}

function blockOf(answer: unknown): string | undefined {
  const reason = onlyText(answer, 'block', '{block: "why"}');
  if (reason !== undefined && isBlank(reason)) throw new InvalidResult('Give a reason in {block: "why"}');
  return reason;
}

/** An error's message may quote a steer or context, which no log may contain unasked. Its kind and place cannot. */
function loggableFields(error: unknown, withMessage: boolean): Record<string, string | undefined> {
  if (error instanceof InvalidResult) return { hint: error.message };
  if (!(error instanceof Error)) return { message: withMessage && typeof error === 'string' ? error : undefined };
  const { name, message, stack } = error;
  const frames = typeof stack === 'string' ? stack.split(`${message}\n`)[1] : undefined;
  return { error: name, at: frames?.match(/^ +at (.*\d\)?)$/m)?.[1], message: withMessage ? message : undefined };
}

/** Hooks share one copy, which none can change. Strings are shared too, so an image costs no more than a word. */
function frozenCopy<T>(value: T): Frozen<T> {
  if (Array.isArray(value)) return Object.freeze(value.map(frozenCopy)) as Frozen<T>;
  if (!isObject(value)) return value as Frozen<T>;
  const entries = Object.entries(value).map(([key, inner]) => [key, frozenCopy(inner)]);
  return Object.freeze(Object.fromEntries(entries));
}
