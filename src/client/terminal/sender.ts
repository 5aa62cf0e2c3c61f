import { callsIn } from '../calls.ts';
import { type Midturn, MidturnError, type SendSteer, type Session } from '../client.ts';
import { maxWaitOf } from '../steers.ts';
import { activeTurn } from '../transcript.ts';
import { type Command, help, readCommand } from './commands.ts';
import { type Printer, summaryOf } from './printer.ts';
import type { Screen } from './screen.ts';
import { clip, SUMMARY_COLUMNS } from './text.ts';

/** The parts of a chat that is attached to a session. */
export interface ChatContext {
  midturn: Midturn;
  /** The session as it was when the chat began. */
  session: Session;
  screen: Screen;
  printer: Printer;
  /** Aborted to leave the chat. */
  leaving: AbortController;
}

/** Carries out what is typed. The session's events show the results, as they do for any other client. */
export class Sender {
  /** The ids of the steers that were sent from here, and of the turns that were started or let go on. */
  readonly sent: string[] = [];
  refusals = 0;
  /** Lines that the server has not answered yet. */
  unanswered = 0;
  /** Settles once every line so far is dealt with. Lines go in order, so a steer never overtakes its turn's prompt. */
  done = Promise.resolve();
  readonly #chat: ChatContext;
  #lastSteerId: string | undefined;
  #lastQueued: { id: string; text: string } | undefined;

  constructor(chat: ChatContext) {
    this.#chat = chat;
  }

  submit(line: string): void {
    if (!line.trim()) return;
    // An answer is for the call that was on the screen at Enter, not for one that has taken its place since.
    const callId = callsIn(this.#chat.printer.transcript, 'approval')[0]?.call_id;
    const command = readCommand(line, callId !== undefined);
    this.unanswered++;
    this.done = this.done.then(async () => {
      await this.#attempt(line, () => this.#run(command, callId));
      this.unanswered--;
    });
  }

  /** Ctrl-C waits for no line. The request names the turn, so a press that comes late spares the next one. */
  interrupt(): Promise<void> {
    const { midturn, session, printer, leaving } = this.#chat;
    const target = { expected_turn_id: activeTurn(printer.transcript)?.id };
    return this.#attempt('Ctrl-C', () => midturn.interrupt(session.id, target, { signal: leaving.signal }));
  }

  async #attempt(line: string, work: () => Promise<unknown>): Promise<void> {
    const { screen, leaving } = this.#chat;
    try {
      leaving.signal.throwIfAborted();
      await work();
    } catch (error) {
      if (!leaving.signal.aborted && !(error instanceof MidturnError)) return leaving.abort(error);
      this.refusals++;
      screen.say(clip(line, SUMMARY_COLUMNS), 'red', '✗ ');
      const why = error instanceof MidturnError ? error.message : 'The chat ended before this was confirmed.';
      screen.say(why, 'red', '  ');
    }
  }

  async #run(command: Command, callId: string | undefined): Promise<unknown> {
    const { midturn, session, screen, printer, leaving } = this.#chat;
    const options = { signal: leaving.signal };
    switch (command.do) {
      case 'prompt':
        return this.#prompt(command.text);
      case 'steer':
        return this.#steer(command.steer);
      case 'now': {
        const { id, text } = this.#lastQueued ?? refuse('You have queued no line. Use /steer TEXT.');
        await midturn.cancelTurn(session.id, id, options);
        this.#lastQueued = undefined;
        return this.#steer({ text });
      }
      case 'jobs': {
        const calls = callsIn(printer.transcript, 'background');
        const lines = calls.flatMap((call) => (call.job ? `${call.job.id}  ${summaryOf(call)}` : []));
        return screen.say(lines.join('\n') || 'No job is running.');
      }
      case 'kill':
        return midturn.killJob(session.id, command.jobId, options);
      case 'retract':
        return midturn.retractSteer(session.id, this.#lastSteerId ?? refuse('You have sent no steer.'), options);
      case 'interrupt':
        return midturn.interrupt(session.id, { clear_queue: command.clearQueue }, options);
      case 'pause':
        return midturn.pause(session.id, {}, options);
      case 'resume':
        return this.sent.push((await midturn.resume(session.id, {}, options)).id);
      case 'answer': {
        if (!callId) refuse('No call waits for approval.');
        // A child's call names the child's turn, which has no event here.
        const active = activeTurn(printer.transcript);
        const { turn_id, child_id } = await midturn.sendApproval(session.id, callId, command.approval, options);
        return child_id ? active && this.sent.push(active.id) : this.sent.push(turn_id);
      }
      case 'help':
        return screen.say(help());
      case 'quit':
        return leaving.abort();
      case 'refuse':
        return refuse(command.why);
    }
  }

  async #prompt(text: string): Promise<void> {
    const { midturn, session, screen, leaving } = this.#chat;
    const { id, status } = await midturn.startTurn(session.id, { text }, { signal: leaving.signal });
    this.sent.push(id);
    if (status !== 'queued') return;
    this.#lastQueued = { id, text };
    screen.say(
      `queued: ${clip(text, SUMMARY_COLUMNS)}\nType /now to steer the running turn with it instead.`,
      'dim',
      '· ',
    );
  }

  async #steer(steer: SendSteer): Promise<void> {
    const { midturn, session, leaving } = this.#chat;
    const max_wait_ms = maxWaitOf(session, steer.intent);
    this.#lastSteerId = (await midturn.steer(session.id, { ...steer, max_wait_ms }, { signal: leaving.signal })).id;
    this.sent.push(this.#lastSteerId);
  }
}

function refuse(why: string): never {
  throw new MidturnError('invalid_request', why);
}
