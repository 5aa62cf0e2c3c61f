import type { ToolCallContent } from '@agentclientprotocol/sdk';
import { type CallState, hasEnded } from '../calls.ts';
import type { Change } from '../changes.ts';
import { Children, taskOf } from '../children.ts';
import type { Midturn } from '../client.ts';
import { fenced, viewOf } from './call-view.ts';
import type { Editor } from './editor.ts';

const SHOWN_LINES = 20;

/** Shows in each call of `task` the last calls of its child, and what became of the steers that were relayed to it. */
export class Tasks {
  readonly children: Children;
  readonly #editor: Editor;
  /** For each open task, its lines by the id of their call or steer. */
  readonly #lines = new Map<string, Map<string, string>>();

  constructor(midturn: Midturn, editor: Editor, signal: AbortSignal) {
    this.#editor = editor;
    this.children = new Children(midturn, signal, (task, { calls }) => {
      for (const { call } of calls)
        this.#show(task, call.call_id, `${viewOf(call, editor.folder).title}: ${call.phase}`);
    });
  }

  update({ event, after }: Change): void {
    if (event.type !== 'relay.updated') return;
    const task = taskOf(after, event.relay.session_id);
    if (task) this.#show(task, event.steer_id, `↳ steer ${event.relay.status}`);
  }

  /** Returns what a task that has ended was showing, to stand before its result. */
  end(callId: string): ToolCallContent[] {
    const content = this.#contentOf(callId);
    this.#lines.delete(callId);
    return content;
  }

  #show({ call_id }: CallState, id: string, line: string): void {
    // A late line must not replace the task's result.
    const task = this.#editor.transcript.calls.get(call_id);
    if (!task || hasEnded(task)) return;
    const lines = new Map(this.#lines.get(call_id)).set(id, line.replace(/\s+/g, ' '));
    this.#lines.set(call_id, new Map([...lines].slice(-SHOWN_LINES)));
    this.#editor.updateCall(call_id, { content: this.#contentOf(call_id) });
  }

  #contentOf(callId: string): ToolCallContent[] {
    const lines = this.#lines.get(callId);
    return lines ? [fenced([...lines.values()].join('\n'))] : [];
  }
}
