import { stripVTControlCharacters } from 'node:util';
import { textOf, wholeCharacters } from '../../protocol/text.ts';
import type { Block, Job, Outcome, WaitingCall } from '../client.ts';
import { clip, SUMMARY_COLUMNS } from './rows.ts';
import type { Screen } from './screen.ts';

interface OpenCall {
  name: string;
  input: Record<string, unknown>;
  announced?: boolean;
  asked?: boolean;
  /** Its output or its result is on the screen. */
  shown?: boolean;
  /** The start of an escape code whose rest is still to come. */
  unfinished?: string;
  isJob?: boolean;
}

/** Nobody can read more than this at once, and drawing it all would block the keyboard. */
const BURST_CHARACTERS = 4000;
const RESULT_LINES = 3;
const GUTTER = '  │ ';
// biome-ignore lint/suspicious/noControlCharactersInRegex: it finds an escape code
const UNFINISHED_CODE = /\x1b(\[[\d;]{0,40})?$/;

/** Shows calls and jobs. Several run at once, so a call is named again whenever something else came between. */
export class Calls {
  readonly #screen: Screen;
  /** Those whose results are still to come, and those that go on as jobs. */
  readonly #open = new Map<string, OpenCall>();
  /** The call whose heading the next lines would stand under. */
  current: string | undefined;

  constructor(screen: Screen) {
    this.#screen = screen;
  }

  /** Takes a block of a stored message. */
  read(block: Block): void {
    if (block.type === 'tool_use') this.#open.set(block.id, { name: block.name, input: block.input });
    if (block.type !== 'tool_result') return;
    this.announce(block.tool_use_id);
    this.#result(block.tool_use_id, block.content);
    if (!this.#open.get(block.tool_use_id)?.isJob) this.#open.delete(block.tool_use_id);
  }

  announce(callId: string): void {
    if (!this.#open.get(callId)?.announced) this.#head(callId);
  }

  announceAll(): void {
    for (const callId of this.#open.keys()) this.announce(callId);
  }

  /** Whoever approves a call sees all of its input, never a summary. */
  ask({ call_id, name, input, for: need, reason }: WaitingCall): void {
    if (this.#open.get(call_id)?.asked) return;
    this.#open.set(call_id, { ...this.#open.get(call_id), name, input, announced: true, asked: true });
    this.current = call_id;
    this.#screen.endStream();
    const waits = `${name} waits for ${need === 'approval' ? 'your approval' : 'its client'}`;
    this.#screen.say(reason ? `${waits}: ${reason}` : waits, 'yellow', '? ');
    for (const [field, value] of Object.entries(input)) {
      this.#screen.say(`${field}: ${typeof value === 'string' ? value : JSON.stringify(value)}`, 'plain', '    ');
    }
  }

  output(callId: string, piece: string): void {
    const call = this.#open.get(callId) ?? { name: 'the call', input: { callId }, isJob: true };
    const whole = (call.unfinished ?? '') + piece;
    this.#open.set(callId, { ...call, shown: true, unfinished: UNFINISHED_CODE.exec(whole)?.[0] });
    const text = stripVTControlCharacters(whole.replace(UNFINISHED_CODE, ''));
    const shown = this.#screen.isTerminal && text.length > BURST_CHARACTERS ? endOf(text) : text;
    this.#head(callId);
    this.#screen.stream({ id: callId, colour: 'dim', gutter: GUTTER }, shown);
  }

  finished(callId: string, outcome: Outcome, result: Block[]): void {
    this.announce(callId);
    this.#screen.endStream();
    this.#result(callId, result);
    if (outcome === 'ok') return;
    this.#head(callId);
    const name = this.#open.get(callId)?.name ?? 'call';
    this.#screen.say(`${name}: ${outcome}`, outcome === 'error' ? 'red' : 'yellow', '  └ ');
  }

  jobStarted({ call_id, name, input }: Job): void {
    this.#open.set(call_id, { ...this.#open.get(call_id), name, input, announced: true, isJob: true });
  }

  jobEnded(job: Job): void {
    this.#open.delete(job.call_id);
    this.current = undefined;
    this.#screen.endStream();
    const colour = job.status === 'error' ? 'red' : 'yellow';
    this.#screen.say(`${gistOf(job)}, in the background, has ended: ${job.status}`, colour, '· ');
  }

  #head(callId: string): void {
    const call = this.#open.get(callId);
    if (!call || this.current === callId) return;
    this.current = callId;
    this.#screen.endStream();
    this.#screen.say(gistOf(call), 'cyan', call.announced ? '… ' : '• ');
    call.announced = true;
  }

  /** The start of a result, unless it was seen as it came. */
  #result(callId: string, content: Block[]): void {
    const call = this.#open.get(callId);
    const text = stripVTControlCharacters(wordsOf(content, '\n')).trim();
    if (!call || call.shown || !text) return;
    call.shown = true;
    this.#head(callId);
    const lines = text.split('\n');
    for (const line of lines.slice(0, RESULT_LINES)) this.#screen.say(clip(line, SUMMARY_COLUMNS), 'dim', GUTTER);
    if (lines.length > RESULT_LINES) this.#screen.say(`… ${lines.length} lines in all`, 'dim', GUTTER);
  }
}

export function gistOf({ name, input }: Pick<OpenCall, 'name' | 'input'>): string {
  const gist = Object.values(input).find((value) => typeof value === 'string') ?? JSON.stringify(input);
  return `${name} ${clip(gist, SUMMARY_COLUMNS)}`;
}

export function wordsOf(content: Block[], separator: string): string {
  const images = content.filter((block) => block.type === 'image').map(() => '[image]');
  return [textOf(content, separator), ...images].filter(Boolean).join(' ');
}

function endOf(burst: string): string {
  const cut = wholeCharacters(burst, burst.length - BURST_CHARACTERS / 4);
  return `\n… ${cut} characters not shown\n${burst.slice(cut)}`;
}
