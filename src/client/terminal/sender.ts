import { type CallState, callsIn } from '../calls.ts';
import { type Approval, MidturnError, type SendSteer } from '../client.ts';
import { type Command, help, readCommand, yesOrNo } from '../commands.ts';
import { describeError, hasCode } from '../error.ts';
import { linkToPreview } from '../previews.ts';
import { answerOf, questionOf, waitingQuestion } from '../questions.ts';
import { activeTurn } from '../transcript.ts';
import { type ChatContext, refuse } from './context.ts';
import { summaryOf } from './printer.ts';
import { Review } from './review.ts';
import { clip, SUMMARY_COLUMNS } from './text.ts';
import { Words } from './words.ts';

/** What was on the screen at Enter. A line is for that, and not for whatever has taken its place since. */
interface Shown {
  turnId: string | undefined;
  approvalId: string | undefined;
  question: CallState | undefined;
}

const TOO_LATE = 'The turn had already ended, so this was not sent.';

/** Carries out what is typed. The session's events show the results, as they do for any other client. */
export class Sender {
  readonly words: Words;
  readonly review: Review;
  refusals = 0;
  /** Lines that the server has not answered yet. */
  unanswered = 0;
  /** Settles once every line so far is dealt with. Lines go in order, so a steer never overtakes its turn's prompt. */
  done = Promise.resolve();
  readonly #chat: ChatContext;
  /** The last question that was answered here. A second line may be typed before that shows. */
  #answeredId: string | undefined;

  constructor(chat: ChatContext) {
    this.#chat = chat;
    this.words = new Words(chat);
    this.review = new Review(chat, this.words);
  }

  submit(line: string): void {
    if (!line.trim()) return;
    const { transcript } = this.#chat.printer;
    const shown = {
      turnId: activeTurn(transcript)?.id,
      approvalId: callsIn(transcript, 'approval')[0]?.call_id,
      question: waitingQuestion(transcript),
    };
    this.unanswered++;
    this.done = this.done.then(async () => {
      await this.#attempt(line, () => this.#take(line, shown));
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
      // The history of lines ends with the chat, so then this is the only copy.
      screen.say(leaving.signal.aborted ? line : clip(line, SUMMARY_COLUMNS), 'red', '✗ ');
      const why = error instanceof MidturnError ? describeError(error) : 'The chat ended before this was confirmed.';
      screen.say(hasCode(error, 'no_active_turn', 'turn_mismatch') ? TOO_LATE : why, 'red', '  ');
    }
  }

  /** Only a yes confirms an undo. Any line but a yes or a no declines it, and is then read as usual. */
  async #take(line: string, shown: Shown): Promise<unknown> {
    const isConfirmed = this.review.isAsking ? yesOrNo(line) : undefined;
    if (isConfirmed) return this.review.confirm();
    this.review.decline();
    return isConfirmed === false || this.#run(readCommand(line, shown.approvalId !== undefined), shown);
  }

  async #run(command: Command, shown: Shown): Promise<unknown> {
    const { turnId, approvalId } = shown;
    const { midturn, session, screen, printer, leaving, hasKeyboard } = this.#chat;
    const options = { signal: leaving.signal };
    switch (command.do) {
      case 'say':
        return this.#say(command.text, shown);
      case 'queue':
        return this.words.queue(command.text);
      case 'steer':
        return this.#steer(command.steer, turnId);
      case 'now':
        return this.words.steerWithQueued();
      case 'retract':
        return this.words.retract();
      case 'resend':
        return this.words.resend(turnId);
      case 'diff':
        return this.review.diff(command);
      case 'undo':
        return this.review.propose(command);
      case 'redo':
        return this.review.redo();
      case 'jobs': {
        const calls = callsIn(printer.transcript, 'background');
        const lines = calls.flatMap((call) => (call.job ? `${call.job.id}  ${summaryOf(call)}` : []));
        return screen.say(lines.join('\n') || 'No job is running.');
      }
      case 'kill':
        return midturn.killJob(session.id, command.jobId, options);
      case 'interrupt':
        return midturn.interrupt(
          session.id,
          command.clearQueue ? { clear_queue: true } : { expected_turn_id: turnId },
          options,
        );
      case 'pause':
        return midturn.pause(session.id, {}, options);
      case 'resume':
        return this.words.sent.push((await midturn.resume(session.id, {}, options)).id);
      case 'answer':
        return this.#approve(approvalId ?? refuse('No call waits for approval.'), command.approval);
      case 'open':
        if (!hasKeyboard) refuse('From a pipe, give the id of the sub-agent to `midturn chat`.');
        return this.#chat.open(this.#chat.childIds[command.number - 1] ?? refuse('No sub-agent has that number.'));
      case 'back':
        return this.#chat.open(session.parent?.session_id ?? refuse('This is no sub-agent.'));
      case 'preview':
        return screen.link(await linkToPreview(midturn, this.#rootId, command.port, options));
      case 'help':
        return screen.say(help());
      case 'quit':
        return leaving.abort();
      case 'refuse':
        return refuse(command.why);
    }
  }

  get #rootId(): string {
    return this.#chat.session.parent?.session_id ?? this.#chat.session.id;
  }

  /** A pipe's lines all come at once, so each is a turn of its own, unless it answers a question. */
  async #say(text: string, { turnId, question }: Shown): Promise<void> {
    if (question && question.call_id !== this.#answeredId) {
      await this.words.steer({ text: answerOf(questionOf(question), text) });
      this.#answeredId = question.call_id;
    } else await (this.#chat.hasKeyboard ? this.words.say(text, turnId !== undefined) : this.words.queue(text));
  }

  /** A stop is for one turn. It must not stop the next, or be left over as a prompt. */
  async #steer(steer: SendSteer, turnId: string | undefined): Promise<void> {
    if (steer.intent !== 'stop') return this.words.steer(steer);
    const { midturn, session, leaving } = this.#chat;
    const activeId = turnId ?? (await midturn.getSession(session.id, { signal: leaving.signal })).active_turn_id;
    await this.words.steer({ ...steer, expected_turn_id: activeId ?? refuse(TOO_LATE) });
  }

  async #approve(callId: string, approval: Approval): Promise<void> {
    const { midturn, printer, leaving } = this.#chat;
    // A child's call names the child's turn, which has no event in its root.
    const active = activeTurn(printer.transcript);
    await midturn.sendApproval(this.#rootId, callId, approval, { signal: leaving.signal });
    if (active) this.words.sent.push(active.id);
  }
}
