import { type Midturn, MidturnError, type Session } from '../client.ts';
import type { Printer } from './printer.ts';
import type { Screen } from './screen.ts';

/** What a command may use of its chat. */
export interface ChatContext {
  readonly midturn: Midturn;
  /** The session on the screen, as it was when it was opened. */
  readonly session: Session;
  readonly screen: Screen;
  readonly printer: Printer;
  /** False if the lines come from a pipe. */
  readonly hasKeyboard: boolean;
  /** The sub-agents that have been shown. Each is known by its place here, from 1. */
  readonly childIds: readonly string[];
  /** Aborted to leave the chat. */
  readonly leaving: AbortController;
  /** Shows another session in place of this one. */
  open(sessionId: string): Promise<void>;
}

/** Refuses a line, in the way that the server would. */
export function refuse(why: string): never {
  throw new MidturnError('invalid_request', why);
}
