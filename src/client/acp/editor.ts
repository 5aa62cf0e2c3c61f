import { randomUUID } from 'node:crypto';
import type {
  AgentContext,
  PermissionOption,
  RequestPermissionRequest,
  SessionUpdate,
  ToolCallUpdate,
} from '@agentclientprotocol/sdk';
import { textBlock } from '../../protocol/text.ts';
import { EMPTY_TRANSCRIPT } from '../transcript.ts';

const CHOICES: PermissionOption[] = [
  { optionId: 'allow', name: 'Allow', kind: 'allow_once' },
  { optionId: 'reject', name: 'Reject', kind: 'reject_once' },
];

/** The editor's side of one session. */
export class Editor {
  /** Labels the editor's own turns and steers. The editor shows those by itself, so they are not echoed. */
  readonly clientId = `acp-${randomUUID()}`;
  readonly sessionId: string;
  /** The workdir as the editor knows it, which may be through a link. */
  readonly folder: string;
  /** The session as far as the editor has been shown it. */
  transcript = EMPTY_TRANSCRIPT;
  /** Settles once every update so far is written. */
  written = Promise.resolve();
  readonly #client: AgentContext;

  constructor(client: AgentContext, sessionId: string, folder: string) {
    this.#client = client;
    this.sessionId = sessionId;
    this.folder = folder;
  }

  send(update: SessionUpdate): void {
    // A failed write closes the connection, and that ends the command.
    this.written = this.#client.notify('session/update', { sessionId: this.sessionId, update }).catch(() => undefined);
  }

  /** Midturn's own words, quoted to set them apart from the model's. */
  say(notice: string): void {
    const content = textBlock(`\n\n> ${notice.replaceAll('\n', '\n> ')}\n\n`);
    this.send({ sessionUpdate: 'agent_message_chunk', messageId: randomUUID(), content });
  }

  /** Whether the call may run, or undefined if the question was dismissed. */
  async ask(toolCall: ToolCallUpdate, cancellationSignal: AbortSignal): Promise<boolean | undefined> {
    const question: RequestPermissionRequest = { sessionId: this.sessionId, toolCall, options: CHOICES };
    const answer = this.#client.request('session/request_permission', question, { cancellationSignal });
    const { outcome } = await answer;
    return outcome.outcome === 'selected' ? outcome.optionId === 'allow' : undefined;
  }
}
