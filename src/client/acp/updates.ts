import type { ToolCallUpdate } from '@agentclientprotocol/sdk';
import { inputBlocks, textBlock } from '../../protocol/text.ts';
import { type CallState, callsIn, hasEnded, outputOf, tailOf, withOutput } from '../calls.ts';
import type { Change } from '../changes.ts';
import type { InputBlock, Message, Midturn, MidturnEvent, Steer, Transcript } from '../client.ts';
import { CUT_OFF, costNoticeOf, lossOf, statusNoticeOf } from '../notices.ts';
import { isLost, WHY_DROPPED } from '../steers.ts';
import { activeTurn } from '../transcript.ts';
import { endingOf, outputContent, prose, viewOf } from './call-view.ts';
import { contentBlockOf } from './content.ts';
import { Diffs } from './diffs.ts';
import type { Editor } from './editor.ts';
import { Tasks } from './tasks.ts';

const FORGOTTEN = textBlock('(A steer was delivered here. Its words were not kept.)');

// An update replaces a call's content, so sending all the output with each piece would cost the square of its size.
const LIVE_CHARACTERS = 4000;
const LIVE_INTERVAL_MS = 100;

/** Sends an editor the updates for each change of its transcript: first those of a replay, and then live ones. */
export class Updates {
  readonly #midturn: Midturn;
  readonly #editor: Editor;
  readonly #diffs: Diffs;
  readonly #tasks: Tasks;
  #isLive = false;
  /** A timer for each call with output that the editor has not been sent. */
  readonly #outputTimers = new Map<string, NodeJS.Timeout>();

  constructor(midturn: Midturn, editor: Editor, signal: AbortSignal) {
    this.#midturn = midturn;
    this.#editor = editor;
    this.#diffs = new Diffs(midturn, editor);
    this.#tasks = new Tasks(midturn, editor, signal);
  }

  /** Ends a replay, by sending what it held back and the output that no replay has. */
  async goLive(): Promise<void> {
    const { transcript } = this.#editor;
    for (const call of [...callsIn(transcript, 'running'), ...callsIn(transcript, 'background')]) {
      this.#editor.transcript = withOutput(this.#editor.transcript, call.call_id, await this.#readOutput(call));
      this.#sendOutput(call.call_id);
    }
    this.#isLive = true;
    await this.#diffs.send();
    this.#tasks.children.follow(transcript);
    if (transcript.draft) this.#chunk('agent_message_chunk', transcript.draft.text, transcript.draft.id);
    if (activeTurn(transcript)?.status === 'paused') this.#editor.say(this.#pauseNotice);
  }

  /** Awaited before an event is applied. */
  catchUp(event: MidturnEvent): Promise<void> {
    return this.#tasks.children.catchUp(event);
  }

  async send(change: Change): Promise<void> {
    const { event, before, message, calls } = change;
    // A replay holds a reply's text back, since its thinking comes only with the stored message.
    if (event.type === 'text.delta' && this.#isLive) this.#chunk('agent_message_chunk', event.text, event.message_id);
    if (event.type === 'thinking.delta') this.#chunk('agent_thought_chunk', event.text);
    if (event.type === 'tool.output') this.#sendOutputSoon(event.call_id);
    if (event.type === 'plan.updated') this.#editor.showPlan(event.plan);
    if (event.type === 'steer.delivered') this.#steer(event.steer, before);
    if (message?.role === 'user') this.#prompt(message, before);
    else if (message && !this.#isLive) this.#reply(message);
    if (message?.stop_reason === 'cut') this.#editor.say(CUT_OFF);
    if (message?.role === 'assistant') this.#diffs.noteReply(message);
    for (const { call, was } of calls) await this.#call(call, was);
    this.#tasks.update(change);
    if (this.#isLive && event.type === 'task.started') this.#tasks.children.follow(change.after);
    if (this.#isLive) await this.#diffs.send();
    const notice = this.#noticeOf(change);
    if (notice) this.#editor.say(notice);
    const cost = costNoticeOf(event);
    if (cost) this.#editor.say(cost);
  }

  close(): void {
    for (const timer of this.#outputTimers.values()) clearTimeout(timer);
  }

  #reply({ id, content }: Message): void {
    for (const block of content) {
      if (block.type === 'thinking') this.#chunk('agent_thought_chunk', block.thinking);
      if (block.type === 'text') this.#chunk('agent_message_chunk', block.text, id);
    }
  }

  /** Words in a later message of a turn are a steer's. Those wait for its receipt, which says whose they are. */
  #prompt({ id, turn_id, content }: Message, { turns, messages }: Transcript): void {
    const turn = turns.get(turn_id ?? '');
    const isLater = turn && messages.some((earlier) => earlier.turn_id === turn_id);
    if (!isLater && turn?.client_id !== this.#editor.clientId) this.#userSaid(inputBlocks(content), id);
  }

  #steer({ id, client_id, content, message_id, via }: Steer, { messages }: Transcript): void {
    // An answer is shown as its question's result.
    if (client_id === this.#editor.clientId || via === 'answer') return;
    const stored = messages.find((message) => message.id === message_id);
    this.#userSaid(stored ? inputBlocks(stored.content) : (content ?? [FORGOTTEN]), id);
  }

  #noticeOf({ event, before, notice }: Change): string | undefined {
    if (event.type === 'turn.ended') {
      // The answer to its prompt tells the editor that its own turn was cut short.
      const isTold = event.turn.client_id === this.#editor.clientId && event.turn.status !== 'completed';
      return event.turn.started_at && !isTold ? statusNoticeOf(event)?.text : undefined;
    }
    if (!this.#isLive || (event.type === 'message.discarded' && !before.draft)) return undefined;
    if (isPause(event)) return this.#pauseNotice;
    if (event.type === 'steer.dropped' && event.steer.reason)
      return `The model did not read a steer, because ${WHY_DROPPED[event.steer.reason]}.`;
    return (notice ?? statusNoticeOf(event))?.text;
  }

  /** After a restart it names the steers that were lost, by their words if this editor has seen them. */
  get #pauseNotice(): string {
    const { transcript, sessionId } = this.#editor;
    const turn = activeTurn(transcript);
    const lost = [...transcript.steers.values()].filter((steer) => isLost(steer) && steer.turn_id === turn?.id);
    const loss = [lossOf(lost.length), ...lost.flatMap(({ text }) => (text ? `Lost: ${JSON.stringify(text)}` : []))];
    const advice = `Stop it or send /resume here, or resume it in the dashboard or with \`midturn chat ${sessionId}\`.`;
    return [...(turn?.paused_by_restart ? loss : []), `The turn is paused. ${advice}`].join('\n\n');
  }

  /** A call that goes on as a job is in progress until the job ends. */
  async #call(call: CallState, was: CallState | undefined): Promise<void> {
    const view = viewOf(call, this.#editor.folder);
    const update = (fields: Partial<ToolCallUpdate>) => this.#editor.updateCall(call.call_id, fields);
    if (!was) this.#editor.send({ sessionUpdate: 'tool_call', ...view, status: 'pending' });
    if (call.phase === was?.phase) return;
    // No event says when a child's call starts.
    if (call.phase === 'approved') update({ status: call.child_id ? 'in_progress' : 'pending', content: view.content });
    if (call.phase === 'running') update({ status: 'in_progress', content: view.content });
    if (call.phase === 'result')
      update({ status: 'in_progress', content: [prose('Waiting for the client that runs it.')] });
    if (call.phase === 'answer') update({ status: 'in_progress' });
    if (call.phase === 'background') update({ title: `${view.title} (in the background)` });
    if (call.job?.detached) this.#diffs.noteEnd(call, []);
    if (!hasEnded(call)) return;
    const result = call.job ? [textBlock(await this.#readOutput(call))] : (call.result ?? []);
    const ending = endingOf(view, call.phase, result);
    const content = [...this.#tasks.end(call.call_id), ...(ending.content ?? [])];
    update({ ...ending, content });
    this.#diffs.noteEnd(call, content);
  }

  /** Falls back on the output that was seen live, if the server cannot say. */
  async #readOutput({ call_id, job }: CallState): Promise<string> {
    const { sessionId, transcript } = this.#editor;
    const reading = job ? this.#midturn.getJob(sessionId, job.id) : this.#midturn.getToolCall(sessionId, call_id);
    return (await reading.catch(() => undefined))?.output ?? outputOf(transcript, call_id);
  }

  #sendOutputSoon(callId: string): void {
    const send = () => this.#sendOutput(callId);
    if (!this.#outputTimers.has(callId)) this.#outputTimers.set(callId, setTimeout(send, LIVE_INTERVAL_MS));
  }

  #sendOutput(callId: string): void {
    this.#outputTimers.delete(callId);
    // A call that has ended has no live output, so a late timer cannot replace its result.
    const output = this.#editor.transcript.liveOutput.get(callId);
    if (!output) return;
    const end = output.length > LIVE_CHARACTERS ? `…${tailOf(output, LIVE_CHARACTERS)}` : output;
    this.#editor.updateCall(callId, { content: outputContent([textBlock(end)]) });
  }

  #userSaid(blocks: InputBlock[], messageId: string): void {
    for (const block of blocks)
      this.#editor.send({ sessionUpdate: 'user_message_chunk', messageId, content: contentBlockOf(block) });
  }

  #chunk(sessionUpdate: 'agent_message_chunk' | 'agent_thought_chunk', text: string, messageId?: string): void {
    if (text) this.#editor.send({ sessionUpdate, messageId, content: textBlock(text) });
  }
}

/** A restart's pause is told with `turn.recovered`, which comes later and says what was lost. */
const isPause = (event: MidturnEvent) =>
  'turn' in event && event.type === (event.turn.paused_by_restart ? 'turn.recovered' : 'turn.paused');
