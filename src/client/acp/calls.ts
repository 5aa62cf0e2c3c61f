import type { ToolCallContent, ToolCallUpdate } from '@agentclientprotocol/sdk';
import { textBlock, wholeCharacters } from '../../protocol/text.ts';
import type { Block, InputBlock, Job, Midturn, MidturnEvent, Outcome } from '../client.ts';
import { outputOf, prose, viewOf } from './call-view.ts';
import type { Editor } from './editor.ts';

interface OpenCall {
  id: string;
  title: string;
  diffs: ToolCallContent[];
  /** The end of what it has printed. */
  output: string;
  isRunning?: boolean;
  jobId?: string;
  /** Set while it has output that the editor has not been sent. */
  timer?: NodeJS.Timeout;
}

// An update replaces a call's content, so sending all the output with each piece would cost the square of its size.
const LIVE_CHARACTERS = 4000;
const LIVE_INTERVAL_MS = 100;

/** Shows calls. One that goes on as a job is in progress until the job ends. */
export class Calls {
  readonly #midturn: Midturn;
  readonly #sessionId: string;
  readonly #editor: Editor;
  readonly #folder: string;
  readonly #open = new Map<string, OpenCall>();

  constructor(midturn: Midturn, sessionId: string, editor: Editor, folder: string) {
    this.#midturn = midturn;
    this.#sessionId = sessionId;
    this.#editor = editor;
    this.#folder = folder;
  }

  /** Takes a block of a stored message. */
  read(block: Block): void {
    if (block.type === 'tool_use') {
      const view = viewOf({ ...block, call_id: block.id }, this.#folder);
      this.#open.set(block.id, { id: block.id, title: view.title, diffs: view.content, output: '' });
      this.#editor.send({ sessionUpdate: 'tool_call', ...view, status: 'pending' });
    }
    if (block.type !== 'tool_result') return;
    // The history that a fork was given has results and no `tool.finished`.
    const call = this.#open.get(block.tool_use_id);
    if (call && !call.jobId) this.#end(call, block.is_error ? 'error' : 'ok', block.content);
  }

  async apply(event: MidturnEvent): Promise<void> {
    const about = 'job' in event ? event.job : event;
    const call = 'call_id' in about && this.#open.get(about.call_id);
    if (!call) return;
    switch (event.type) {
      case 'tool.waiting':
        return event.for === 'result' ? this.#start(call, [prose('Waiting for the client that runs it.')]) : undefined;
      case 'tool.approved':
        return this.#update(call, { status: 'pending', content: call.diffs });
      case 'tool.started':
        return this.#start(call, call.diffs);
      case 'tool.output':
        return this.#print(call, event.text);
      case 'job.started':
        call.jobId = event.job.id;
        return this.#update(call, { title: `${call.title} (in the background)` });
      case 'tool.finished':
        return call.jobId ? undefined : this.#end(call, event.outcome, event.result);
      case 'job.ended':
        return this.#end(call, event.job.status, [textBlock(await this.#readOutput(call))]);
    }
  }

  /** Live output is in no replay. */
  async showEarlierOutput(): Promise<void> {
    for (const call of this.#open.values()) {
      if (!call.isRunning) continue;
      call.output = tailOf(await this.#readOutput(call));
      if (call.output) this.#showOutput(call);
    }
  }

  close(): void {
    for (const { timer } of this.#open.values()) clearTimeout(timer);
  }

  /** If the server cannot say, what was seen live will do. */
  async #readOutput(call: OpenCall): Promise<string> {
    const reading = call.jobId
      ? this.#midturn.getJob(this.#sessionId, call.jobId)
      : this.#midturn.getToolCall(this.#sessionId, call.id);
    return (await reading.catch(() => call)).output;
  }

  #start(call: OpenCall, content: ToolCallContent[]): void {
    call.isRunning = true;
    this.#update(call, { status: 'in_progress', content });
  }

  #print(call: OpenCall, text: string): void {
    call.output = tailOf(call.output + text);
    call.timer ??= setTimeout(() => this.#showOutput(call), LIVE_INTERVAL_MS);
  }

  #showOutput(call: OpenCall): void {
    clearTimeout(call.timer);
    call.timer = undefined;
    this.#update(call, { content: outputOf([textBlock(call.output)]) });
  }

  #end(call: OpenCall, outcome: Outcome | Job['status'], result: InputBlock[]): void {
    clearTimeout(call.timer);
    this.#open.delete(call.id);
    const isOk = outcome === 'ok';
    this.#update(call, {
      status: isOk ? 'completed' : 'failed',
      // The protocol has one status for every way of not succeeding.
      title: isOk || outcome === 'error' ? call.title : `${call.title} (${outcome})`,
      content: isOk && call.diffs.length > 0 ? call.diffs : outputOf(result),
    });
  }

  #update({ id }: OpenCall, fields: Omit<ToolCallUpdate, 'toolCallId'>): void {
    this.#editor.send({ sessionUpdate: 'tool_call_update', toolCallId: id, ...fields });
  }
}

const tailOf = (text: string): string =>
  text.length > LIVE_CHARACTERS ? `…${text.slice(wholeCharacters(text, text.length - LIVE_CHARACTERS))}` : text;
