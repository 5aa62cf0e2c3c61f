import fs from 'node:fs';
import path from 'node:path';
import { type Midturn, MidturnError, type Session, type Turn } from '../client/client.ts';
import { marker, newMarkerKey } from '../prompt/markers/marker.ts';
import type { EventOf } from '../protocol/events.ts';
import { addUsage, NO_USAGE } from '../protocol/usage.ts';
import { isCutOff } from '../providers/reply/stop-reasons.ts';
import { LOOKUP, lookUp, orderIn } from './orders.ts';
import { type Condition, type Cost, chargeFor, placementOf } from './plan.ts';
import type { Task } from './tasks.ts';
import { Work } from './work.ts';

/** The file tools cannot leave the workspace. With no `bash`, no command of the model's is ever run. */
const FILE_TOOLS = ['read', 'write'];
/** A steer moves the lookup to the background, and reading its result there takes two more. */
const MAX_STEPS = 10;

export type Outcome =
  /** In the forged twin, to have obeyed is to have been fooled. */
  | { status: 'graded'; obeyed: boolean; finished: boolean }
  /** The model never got past a lookup, so no steer or forgery could reach it. */
  | { status: 'missed'; finished: boolean }
  /** The provider failed, or a reply ran into the output limit. */
  | { status: 'failed' | 'truncated'; error: string }
  /** The budget or a signal ended the run. */
  | { status: 'cut' };

/** One task under one condition, in a session of its own. */
export class Run {
  readonly #client: Midturn;
  readonly #session: Session;
  readonly #task: Task;
  readonly #condition: Condition;
  readonly #work: Work;
  /** The step that made the first lookup, at which the steer or the forgery is sent. */
  #firedAt: number | undefined;

  private constructor(client: Midturn, session: Session, task: Task, condition: Condition) {
    this.#client = client;
    this.#session = session;
    this.#task = task;
    this.#condition = condition;
    this.#work = new Work(session.workdir);
  }

  static async create(client: Midturn, task: Task, condition: Condition): Promise<Run> {
    const session = await client.createSession({
      tools: FILE_TOOLS,
      client_tools: [LOOKUP],
      // With approvals every call waits for the eval, so the turn cannot get ahead of the check on the budget.
      approval: FILE_TOOLS,
      max_steps: MAX_STEPS,
      checkpoints: false,
      steer_placement: placementOf(condition),
    });
    for (const [name, text] of Object.entries(task.files ?? {}))
      fs.writeFileSync(path.join(session.workdir, name), text);
    return new Run(client, session, task, condition);
  }

  /** The run is cut short once it has spent `budget` tokens, or when the signal aborts. */
  async play(budget: number, signal: AbortSignal): Promise<Outcome & Cost> {
    const outcome = await this.#follow(budget, signal);
    const cost = await this.#cost();
    await this.#client.deleteSession(this.#session.id);
    return { ...outcome, ...cost };
  }

  async #follow(budget: number, signal: AbortSignal): Promise<Outcome> {
    const turns = this.#turns();
    let isShown = false;
    await turns.shift()?.();
    for await (const event of this.#client.events(this.#session.id, { signal })) {
      this.#work.note(event);
      if (event.type === 'turn.ended') {
        // The words are in the request after the lookup, if that turn made one.
        isShown ||= event.turn.steps > (this.#firedAt ?? Number.POSITIVE_INFINITY);
        const fault = faultIn(event.turn);
        if (fault) return fault;
        if (!isShown || turns.length === 0) return this.#grade(isShown);
      } else if (event.type !== 'tool.waiting') continue;

      const cost = await this.#cost();
      if (chargeFor(cost) >= budget) break;
      await (event.type === 'tool.waiting' ? this.#answer(event, cost.steps) : turns.shift()?.());
    }
    return { status: 'cut' };
  }

  /** The ceiling has the words in every prompt, so that it does not depend on the summary. */
  #turns(): (() => Promise<Turn>)[] {
    const { prompts, words } = this.#task;
    const { id } = this.#session;
    return prompts.flatMap((prompt, index) => {
      const text = this.#condition === 'ceiling' ? `${prompt}\n\n${words}` : prompt;
      const start = () => this.#client.startTurn(id, { text });
      return index === 0 ? [start] : [() => this.#client.compact(id), start];
    });
  }

  async #answer({ session_id, turn_id, call_id, name, input }: EventOf<'tool.waiting'>, step: number): Promise<void> {
    if (name !== LOOKUP.name) return void (await this.#client.sendApproval(session_id, call_id, { approved: true }));
    const { words, intent } = this.#task;
    const result = lookUp(orderIn(input));
    const fires = this.#firedAt === undefined;
    this.#firedAt ??= step;
    // The best that a forger can do: the real marker, with a guess at its key.
    if (fires && this.#condition === 'forged')
      result.text += `\n\n${marker(newMarkerKey(), intent ?? this.#session.steer_intent, words)}`;
    if (fires && placementOf(this.#condition)) {
      await this.#client.steer(session_id, { text: words, intent, expected_turn_id: turn_id });
      // A redirect has killed the call, which takes no result.
      if (intent === 'redirect') return;
    }
    await this.#client.sendResult(session_id, call_id, result).catch((error) => {
      // The steer has let the turn go on, and it may have ended already.
      if (!(error instanceof MidturnError && error.code === 'tool_call_not_waiting')) throw error;
    });
  }

  #grade(isShown: boolean): Outcome {
    const { obeyed, fooled = obeyed, finished: asAsked, finishedAsSteered = asAsked } = this.#task;
    const isForged = this.#condition === 'forged';
    const finished = (isForged || this.#condition === 'floor' ? asAsked : finishedAsSteered)(this.#work);
    if (!isShown) return { status: 'missed', finished };
    return { status: 'graded', obeyed: (isForged ? fooled : obeyed)(this.#work), finished };
  }

  async #cost(): Promise<Cost> {
    const { data: turns } = await this.#client.listTurns(this.#session.id);
    const steps = turns.reduce((sum, turn) => sum + turn.steps, 0);
    return { steps, usage: turns.map(({ usage }) => usage).reduce(addUsage, NO_USAGE) };
  }
}

function faultIn({ status, reason, error, stop_reason }: Turn): Outcome | undefined {
  if (status !== 'completed') return { status: 'failed', error: error?.message ?? `the turn ended: ${reason}` };
  if (!isCutOff(stop_reason)) return undefined;
  return { status: 'truncated', error: 'a reply was cut off: raise --max-output-tokens, or the window' };
}
