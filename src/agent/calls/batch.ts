import type { CallRow } from '../../db/schema.ts';
import type { InputBlock, ToolResultBlock, ToolUseBlock } from '../../protocol/content.ts';
import { isBlank, textBlock } from '../../protocol/text.ts';
import type { Outcome, WaitingCall } from '../../protocol/tools.ts';
import { cutContent, cutResults, HeadAndTail, RESULT_BUDGET } from '../../tools/budget.ts';
import type { Ending } from '../ending.ts';
import type { Reply } from '../model/reply.ts';
import { holdsForgery, textsIn } from '../steer/forgery.ts';
import type { LiveTurn } from '../turn.ts';

export interface Call {
  readonly row: CallRow;
  readonly input: ToolUseBlock['input'];
  readonly malformed: boolean;
  /** What it has printed so far, which is its result if it is interrupted. */
  readonly output: HeadAndTail;
  waitingFor?: WaitingCall['for'] | undefined;
}

/** The calls of a turn's latest reply. Each result is saved as it comes, and the last turns them into one message. */
export class Batch {
  readonly #turn: LiveTurn;
  calls: Call[] = [];

  constructor(turn: LiveTurn) {
    this.#turn = turn;
  }

  open(reply: number, { content, malformed }: Reply): void {
    const { row: turn, session } = this.#turn;
    const uses = content.filter((block) => block.type === 'tool_use');
    this.calls = uses.map(({ id: call_id, name, input }, place) => {
      const row = {
        session_id: turn.session_id,
        turn_id: turn.id,
        call_id,
        reply,
        place,
        name,
        started: false,
        outcome: null,
        result: null,
      };
      session.journal.save('call', row);
      return { row, input, malformed: malformed.has(call_id), output: new HeadAndTail(RESULT_BUDGET) };
    });
  }

  restore(rows: CallRow[]): void {
    this.#turn.row.waiting_for = [];
    this.calls = rows.map((row) => ({ row, input: {}, malformed: false, output: new HeadAndTail(RESULT_BUDGET) }));
  }

  start({ row, input }: Call): void {
    const { session } = this.#turn;
    row.started = true;
    session.journal.save('call', row);
    session.events.append(
      { type: 'tool.started', call_id: row.call_id, name: row.name, input },
      row.turn_id,
      row.reply,
    );
  }

  setWaiting(call: Call, waitingFor: Call['waitingFor']): void {
    call.waitingFor = waitingFor;
    const waiting = this.calls.flatMap(({ row: { call_id, name }, input, waitingFor }) =>
      waitingFor ? [{ call_id, name, input, for: waitingFor }] : [],
    );
    this.#turn.setWaiting(waiting);
    const added = waiting.find(({ call_id }) => call_id === call.row.call_id);
    if (added) this.#turn.session.events.append({ type: 'tool.waiting', ...added }, call.row.turn_id, call.row.reply);
  }

  /** Gives a call its one result. A later one, such as that of a tool that outlived its turn, is ignored. */
  finish(call: Call, outcome: Outcome, content: string | InputBlock[]): void {
    const turn = this.#turn;
    const { row } = call;
    if (row.outcome) return;
    if (call.waitingFor) this.setWaiting(call, undefined);
    row.outcome = outcome;
    row.result = resultOf(row.call_id, outcome, typeof content === 'string' ? [textBlock(content)] : content);
    turn.session.journal.save('call', row);
    if (holdsForgery(textsIn(row.result.content), turn.session.row.marker_key))
      turn.emit({ type: 'marker.defanged', source: row.name });
    turn.emit({ type: 'tool.finished', call_id: row.call_id, name: row.name, outcome });
    if (this.calls.every((other) => other.row.outcome)) this.#close();
  }

  /** Answers every call that its turn's end leaves open, since a call with no result would break the session. */
  abandon({ status, reason }: Ending): void {
    const wasLost = reason === 'server_restart' || status === 'failed';
    for (const call of this.calls) {
      if (call.row.started) {
        const why = wasLost
          ? 'The server lost track of this call: outcome unknown. Check before running it again.'
          : 'Interrupted before it finished.';
        this.finish(call, 'interrupted', [textBlock(call.output.text), textBlock(why)]);
      } else
        this.finish(
          call,
          call.waitingFor ? 'interrupted' : 'skipped',
          'Skipped: the turn ended before this call started.',
        );
    }
  }

  #close(): void {
    const calls = this.calls;
    this.calls = [];
    this.#turn.append('user', cutResults(calls.flatMap(({ row }) => row.result ?? [])));
    for (const { row } of calls) {
      row.result = null;
      this.#turn.session.journal.save('call', row);
    }
  }
}

/** A result that the API takes: within its budget, with no blank text, and only text if it is an error. */
function resultOf(tool_use_id: string, outcome: Outcome, blocks: InputBlock[]): ToolResultBlock {
  const is_error = outcome !== 'ok';
  const sound = blocks.flatMap((block): InputBlock[] => {
    if (block.type === 'image') return [is_error ? textBlock('[an image, which an error result cannot hold]') : block];
    return isBlank(block.text) ? [] : [textBlock(block.text.toWellFormed())];
  });
  const content = sound.length > 0 ? cutContent(sound, RESULT_BUDGET) : [textBlock('(no output)')];
  return { type: 'tool_result', tool_use_id, content, ...(is_error && { is_error }) };
}
