import { randomUUID } from 'node:crypto';
import type {
  AgentContext,
  CreateElicitationRequest,
  PermissionOption,
  RequestPermissionRequest,
  SessionUpdate,
  ToolCallUpdate,
} from '@agentclientprotocol/sdk';
import { isObject, textBlock } from '../../protocol/text.ts';
import type { Session } from '../client.ts';
import type { Question } from '../questions.ts';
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
  readonly #hasForms: boolean;

  constructor(client: AgentContext, sessionId: string, folder: string, hasForms: boolean) {
    this.#client = client;
    this.#hasForms = hasForms;
    this.sessionId = sessionId;
    this.folder = folder;
  }

  send(update: SessionUpdate): void {
    // A failed write closes the connection, and that ends the command.
    this.written = this.#client.notify('session/update', { sessionId: this.sessionId, update }).catch(() => undefined);
  }

  updateCall(toolCallId: string, fields: Partial<ToolCallUpdate>): void {
    this.send({ sessionUpdate: 'tool_call_update', toolCallId, ...fields });
  }

  showPlan(plan: Session['plan']): void {
    const entries = plan.map(({ text, status }) => ({ content: text, status, priority: 'medium' as const }));
    this.send({ sessionUpdate: 'plan', entries });
  }

  /** Midturn's own words, quoted to set them apart from the model's. */
  say(notice: string): void {
    const content = textBlock(`\n\n> ${notice.replaceAll('\n', '\n> ')}\n\n`);
    this.send({ sessionUpdate: 'agent_message_chunk', messageId: randomUUID(), content });
  }

  /** Whether the call may run, or undefined if the question was dismissed. */
  async askPermission(toolCall: ToolCallUpdate, cancellationSignal: AbortSignal): Promise<boolean | undefined> {
    const question: RequestPermissionRequest = { sessionId: this.sessionId, toolCall, options: CHOICES };
    const answer = this.#client.request('session/request_permission', question, { cancellationSignal });
    const { outcome } = await answer;
    return outcome.outcome === 'selected' ? outcome.optionId === 'allow' : undefined;
  }

  /** What was chosen and written, one a line. It is empty if the editor has no forms, or this one was dismissed. */
  async askInForm(toolCallId: string, asked: Question, cancellationSignal: AbortSignal): Promise<string> {
    if (!this.#hasForms) return '';
    const one = { type: 'string', enum: asked.options } as const;
    const chosen = { title: 'Choose', ...(asked.multiple ? ({ type: 'array', items: one } as const) : one) };
    const written = { type: 'string', title: 'Your own answer' } as const;
    const form: CreateElicitationRequest = {
      mode: 'form',
      sessionId: this.sessionId,
      toolCallId,
      message: asked.question,
      requestedSchema: { type: 'object', properties: asked.options.length > 0 ? { chosen, written } : { written } },
    };
    const answer = await this.#client.request('elicitation/create', form, { cancellationSignal });
    const content = answer.action === 'accept' && isObject(answer.content) ? answer.content : {};
    return [content.chosen ?? [], content.written ?? []].flat().join('\n').trim();
  }
}
