import { wholeCharacters } from '../../protocol/text.ts';
import type { NotCovered, Rewind, Turn } from '../client.ts';
import { hasCode } from '../error.ts';
import { splitPatch } from '../patch.ts';
import { type ChatContext, refuse } from './context.ts';
import type { Colour } from './screen.ts';
import { escapeName } from './text.ts';
import type { Words } from './words.ts';

/** How far back `/diff` and `/undo` look for a turn that changed something. */
const RECENT_TURNS = 20;
const SHOWN_PATHS = 50;
const SHOWN_LINES = 500;
const SHOWN_LINES_OF_ONE_FILE = 5000;
const LINE_CHARACTERS = 1000;

const LINE_COLOURS: Record<string, Colour> = { '+': 'green', '-': 'red', '@': 'cyan' };

/** A steer needs words. The model is told the paths apart from these. */
const PLAIN_UNDO = 'I undid those changes. Do not make them again.';

interface Undo {
  step?: number | undefined;
  /** What to tell the model. */
  text?: string | undefined;
}

/** Shows what the agent has changed, and takes it back. */
export class Review {
  readonly #chat: ChatContext;
  readonly #words: Words;
  /** The undo that has been shown, and waits for a yes or a no. */
  #proposed: (Undo & { turn: Turn; newestId: string | undefined }) | undefined;

  constructor(chat: ChatContext, words: Words) {
    this.#chat = chat;
    this.#words = words;
  }

  get isAsking(): boolean {
    return this.#proposed !== undefined;
  }

  /** Prints the changes of the last turn that made any, of a step of the last turn, or of all turns. */
  async diff({ of, path }: { of?: number | 'all' | undefined; path?: string | undefined }): Promise<void> {
    const { midturn, session, screen, leaving } = this.#chat;
    const step = of === 'all' ? undefined : of;
    for (const [back, turn] of (of === 'all' ? [undefined] : await this.#turns(step)).entries()) {
      const scope = { turn_id: turn?.id, step, signal: leaving.signal };
      const { data, not_covered } = await midturn.listChanges(session.id, scope);
      const patches = splitPatch(data.length > 0 ? await midturn.getDiff(session.id, { ...scope, path }) : '');
      if (patches.size + not_covered.length === 0) continue;
      screen.say(`Changes of ${turn ? placeOf(back, step) : 'all turns'}`, 'bold');
      const kinds = new Map(data.map((file) => [file.path, file.change]));
      const lines = [...patches].flatMap(([name, { note, hunks }]): [string, Colour][] => [
        [[kinds.get(name), escapeName(name), note && `(${note})`].filter(Boolean).join(' '), 'bold'],
        ...(hunks ? hunks.split('\n') : []).map((line): [string, Colour] => [
          line,
          LINE_COLOURS[line[0] ?? ''] ?? 'plain',
        ]),
      ]);
      const shown = lines.slice(0, patches.size > 1 ? SHOWN_LINES : SHOWN_LINES_OF_ONE_FILE);
      for (const [line, colour] of shown) screen.say(shorten(line), colour);
      const hidden = lines.length - shown.length;
      if (hidden) screen.say(`… and ${hidden} more lines`, 'dim');
      if (hidden && patches.size > 1) this.#list('To see one file, add its path to /diff', [...patches.keys()]);
      return this.#listNotCovered(not_covered);
    }
    screen.say('There are no changes to show.');
  }

  /** Shows what would go back. Between turns, it looks for the last one that still has something to take back. */
  async propose({ step, text }: Undo): Promise<void> {
    const { midturn, session, screen, leaving } = this.#chat;
    const turns = await this.#turns(step);
    for (const [back, turn] of turns.entries()) {
      const point = { turn_id: turn.id, step, dry_run: true };
      const preview = await midturn.rewind(session.id, point, { signal: leaving.signal });
      // Conflicts stop the search too, or an undo that is blocked would reach for older work.
      if (turn.ended_at && preview.restored.length === 0) {
        if (preview.conflicts.length === 0) continue;
        this.#listKept(preview);
        break;
      }
      screen.say(`Undo from the start of ${placeOf(back, step)}`, 'bold');
      this.#list('Will go back', preview.restored);
      this.#listKept(preview);
      if (!turn.ended_at) screen.say('Running calls are killed, and what has changed by then goes back too.');
      if (text || !turn.ended_at) screen.say(`The agent is then told: ${text ?? PLAIN_UNDO}`);
      this.#proposed = { turn, step, text, newestId: turns[0]?.id };
      return;
    }
    refuse('There is nothing to put back.');
  }

  decline(): void {
    if (this.#proposed) this.#chat.screen.say('Nothing was undone.', 'dim', '· ');
    this.#proposed = undefined;
  }

  async confirm(): Promise<void> {
    const { midturn, session, leaving } = this.#chat;
    const { turn, step, text, newestId } = this.#proposed ?? refuse('No undo has been shown.');
    this.#proposed = undefined;
    try {
      const where = { expected_turn_id: turn.id, undo_from_step: step ?? 1 };
      if (!turn.ended_at) return await this.#words.steer({ text: text ?? PLAIN_UNDO, intent: 'redirect', ...where });
      // A later turn would go back too, and its changes were not shown.
      if ((await this.#turns())[0]?.id !== newestId) refuse('Another turn has begun since. Type /undo again.');
      await midturn.rewind(session.id, { turn_id: turn.id, step }, { signal: leaving.signal });
    } catch (error) {
      if (!hasCode(error, 'no_active_turn', 'turn_mismatch')) throw error;
      this.#chat.screen.say('The turn has ended meanwhile, so look again.', 'yellow', '· ');
      return this.propose({ step, text });
    }
    if (text) await this.#words.queue(text);
  }

  /** Takes back the last rewind, which may itself be a redo. */
  async redo(): Promise<void> {
    const { midturn, session, leaving } = this.#chat;
    const { signal } = leaving;
    const [last] = (await midturn.listRewinds(session.id, { order: 'desc', limit: 1, signal })).data;
    const done = await midturn.undoRewind(session.id, last?.id ?? refuse('Nothing has been undone.'), { signal });
    this.#listKept(done);
  }

  /** The turns that have started, newest first. A step belongs to the newest. */
  async #turns(step?: number): Promise<Turn[]> {
    const { midturn, session, leaving } = this.#chat;
    const { data } = await midturn.listTurns(session.id, { order: 'desc', signal: leaving.signal });
    const started = data.filter(({ kind, started_at }) => kind === 'regular' && started_at);
    return started.slice(0, step ? 1 : RECENT_TURNS);
  }

  #listKept({ conflicts, not_covered }: Rewind): void {
    this.#list('Left alone, as someone else may have changed them', conflicts, 'yellow');
    this.#listNotCovered(not_covered);
  }

  #listNotCovered(list: NotCovered[]): void {
    const lines = list.map(({ path, reason }) => `${path} (${reason.replaceAll('_', ' ')})`);
    this.#list('Not covered by checkpoints', lines, 'yellow');
  }

  #list(heading: string, paths: string[], colour: Colour = 'plain'): void {
    const { screen } = this.#chat;
    if (paths.length > 0) screen.say(`${heading}:`, colour);
    for (const path of paths.slice(0, SHOWN_PATHS)) screen.say(escapeName(path), colour, '  ');
    if (paths.length > SHOWN_PATHS) screen.say(`… and ${paths.length - SHOWN_PATHS} more`, colour, '  ');
  }
}

function placeOf(turnsBack: number, step: number | undefined): string {
  if (step) return `step ${step}`;
  return turnsBack === 0 ? 'the last turn' : `the turn ${turnsBack} before the last`;
}

const shorten = (line: string) =>
  line.length > LINE_CHARACTERS ? `${line.slice(0, wholeCharacters(line, LINE_CHARACTERS))}…` : line;
