import { type Midturn, MidturnError } from '../client.ts';
import type { Activity } from './activity.ts';
import { type Command, help, readCommand } from './commands.ts';
import { clip } from './rows.ts';
import type { Screen } from './screen.ts';

/** The parts of a chat that is attached to a session. */
export interface Attached {
  midturn: Midturn;
  sessionId: string;
  screen: Screen;
  activity: Activity;
  /** Aborted to leave the chat. */
  leaving: AbortController;
}

const ECHO_COLUMNS = 160;

/** Carries out what is typed. What comes of it is shown by the session's events, as it is for anyone else's doing. */
export class Sender {
  /** The ids of the steers that were sent from here, and of the turns that were started or let go on. */
  readonly sent: string[] = [];
  refusals = 0;
  /** Lines that the server has not answered yet. */
  unanswered = 0;
  /** Settles once every line so far is dealt with. They go in order, so a steer never overtakes its turn's prompt. */
  done = Promise.resolve();
  readonly #chat: Attached;
  #lastSteerId: string | undefined;

  constructor(chat: Attached) {
    this.#chat = chat;
  }

  submit(line: string): void {
    if (!line.trim()) return;
    // An answer is for the call that was on the screen at Enter, not for one that has taken its place since.
    const callId = this.#chat.activity.question?.call_id;
    const command = readCommand(line, callId !== undefined);
    this.unanswered++;
    this.done = this.done.then(async () => {
      await this.#attempt(line, () => this.#run(command, callId));
      this.unanswered--;
    });
  }

  /** For Ctrl-C, which waits for no line. It names the turn, so a press that comes late spares the next one. */
  interrupt(): Promise<void> {
    const { midturn, sessionId, activity, leaving } = this.#chat;
    const target = { expected_turn_id: activity.turnId };
    return this.#attempt('Ctrl-C', () => midturn.interrupt(sessionId, target, { signal: leaving.signal }));
  }

  async #attempt(line: string, work: () => Promise<unknown>): Promise<void> {
    const { screen, leaving } = this.#chat;
    try {
      leaving.signal.throwIfAborted();
      await work();
    } catch (error) {
      if (!leaving.signal.aborted && !(error instanceof MidturnError)) return leaving.abort(error);
      this.refusals++;
      screen.say(clip(line, ECHO_COLUMNS), 'red', '✗ ');
      const why = error instanceof MidturnError ? error.message : 'The chat ended before this was confirmed.';
      screen.say(why, 'red', '  ');
    }
  }

  async #run(command: Command, callId: string | undefined): Promise<unknown> {
    const { midturn, sessionId, screen, leaving } = this.#chat;
    const options = { signal: leaving.signal };
    switch (command.do) {
      case 'prompt': {
        const turn = await midturn.startTurn(sessionId, { text: command.text }, options);
        if (turn.status === 'queued') screen.say(`queued: ${clip(command.text, ECHO_COLUMNS)}`, 'dim', '· ');
        return this.sent.push(turn.id);
      }
      case 'steer':
        this.#lastSteerId = (await midturn.steer(sessionId, command.steer, options)).id;
        return this.sent.push(this.#lastSteerId);
      case 'retract':
        return midturn.retractSteer(sessionId, this.#lastSteerId ?? refuse('You have sent no steer.'), options);
      case 'interrupt':
        return midturn.interrupt(sessionId, { clear_queue: command.clearQueue }, options);
      case 'pause':
        return midturn.pause(sessionId, {}, options);
      case 'resume':
        return this.sent.push((await midturn.resume(sessionId, {}, options)).id);
      case 'answer': {
        if (!callId) refuse('No call waits for approval.');
        return this.sent.push((await midturn.sendApproval(sessionId, callId, command.approval, options)).turn_id);
      }
      case 'help':
        return screen.say(help());
      case 'quit':
        return leaving.abort();
      case 'refuse':
        return refuse(command.why);
    }
  }
}

function refuse(why: string): never {
  throw new MidturnError('invalid_request', why);
}
