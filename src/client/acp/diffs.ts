// True diffs, from checkpoints. Those are kept by step, so a step's calls get theirs once the last of them has ended.
import path from 'node:path';
import type { ToolCallContent } from '@agentclientprotocol/sdk';
import { type CallState, callUpdatesIn, hasEnded } from '../calls.ts';
import type { Message, Midturn } from '../client.ts';
import { type FilePatch, splitPatch } from '../patch.ts';
import { fenced, mayHaveWritten, prose, viewOf } from './call-view.ts';
import type { Editor } from './editor.ts';

/** A replay asks for the diffs of this many of its last steps that wrote. */
const REPLAYED_STEPS = 50;
/** How much of a step's patch is sent. Past it, files are only named. */
const STEP_CHARACTERS = 1_000_000;
const NAMED_FILES = 100;

interface Step {
  turn_id: string;
  step: number;
  /** The calls that have yet to end. */
  open: Set<string>;
  writers: Writer[];
}

interface Writer {
  callId: string;
  /** The one file that it changed. A command has none. */
  file: string | undefined;
  /** What it shows with no diff. */
  content: ToolCallContent[];
}

export class Diffs {
  readonly #midturn: Midturn;
  readonly #editor: Editor;
  /** By the id of each open call. */
  readonly #steps = new Map<string, Step>();
  #ended: Step[] = [];

  constructor(midturn: Midturn, editor: Editor) {
    this.#midturn = midturn;
    this.#editor = editor;
  }

  noteReply(reply: Message): void {
    const { turn_id, step } = reply;
    if (!turn_id || !step) return;
    const record = { turn_id, step, open: new Set(callUpdatesIn(reply).map(({ call_id }) => call_id)), writers: [] };
    for (const callId of record.open) this.#steps.set(callId, record);
  }

  /** Takes a call that has ended, or a detached one. What that changes cannot be told from the user's own work. */
  noteEnd(call: CallState, content: ToolCallContent[]): void {
    const step = this.#steps.get(call.call_id);
    if (!step) return;
    this.#steps.delete(call.call_id);
    step.open.delete(call.call_id);
    const { kind, locations } = viewOf(call, this.#editor.folder);
    if (hasEnded(call) && mayHaveWritten(call))
      step.writers.push({ callId: call.call_id, file: kind === 'edit' ? locations?.[0]?.path : undefined, content });
    if (step.open.size === 0 && step.writers.length > 0) this.#ended = [...this.#ended, step].slice(-REPLAYED_STEPS);
  }

  /** Sends the diffs of the steps that have ended. A call keeps what it shows if the server cannot give them. */
  async send(): Promise<void> {
    for (const { turn_id, step, writers } of this.#ended.splice(0)) {
      const patch = await this.#midturn.getDiff(this.#editor.sessionId, { turn_id, step }).catch(() => '');
      const files = [...splitPatch(patch)].map(([name, change]) => ({
        ...change,
        file: path.join(this.#editor.folder, name),
      }));
      const commands = writers.filter(({ file }) => !file);
      const writerOf = ({ file }: { file: string }) =>
        writers.findLast((writer) => writer.file === file) ?? commands.at(-1) ?? writers.at(-1);
      const budget = { characters: STEP_CHARACTERS };
      for (const writer of writers) {
        const diffs = contentOf(
          files.filter((file) => writerOf(file) === writer),
          budget,
        );
        if (diffs.length === 0) continue;
        const shared = commands.length > 1 ? [prose('This call, or one just before it, changed:')] : [];
        this.#editor.updateCall(writer.callId, {
          content: writer.file ? diffs : [...writer.content, ...shared, ...diffs],
        });
      }
    }
  }
}

function contentOf(files: (FilePatch & { file: string })[], budget: { characters: number }): ToolCallContent[] {
  const named: string[] = [];
  const diffs = files.flatMap(({ file, hunks, note, blobs }) => {
    const isShown = hunks !== '' && hunks.length <= budget.characters;
    if (!isShown || note) named.push(`${file}: ${note ?? (hunks ? 'Too much to show.' : 'It is empty, or was.')}`);
    if (!isShown) return [];
    budget.characters -= hunks.length;
    return hunks.split(/\n(?=@@ )/).map((hunk): ToolCallContent => {
      const oldText = /^0+$/.test(blobs[0] ?? '') ? null : sideOf(hunk, '-');
      return { type: 'diff', path: file, oldText, newText: sideOf(hunk, '+') };
    });
  });
  const rest = named.length > NAMED_FILES ? [`… and ${named.length - NAMED_FILES} more`] : [];
  return named.length > 0 ? [...diffs, fenced([...named.slice(0, NAMED_FILES), ...rest].join('\n'))] : diffs;
}

/** The text before a hunk, or after it. A line that starts with a backslash says that the one before it has no end. */
function sideOf(hunk: string, sign: '-' | '+'): string {
  const lines = hunk.split('\n');
  const withEnd = (line: string, index: number) => line.slice(1) + (lines[index + 1]?.startsWith('\\') ? '' : '\n');
  return lines.map((line, index) => (line[0] === sign || line[0] === ' ' ? withEnd(line, index) : '')).join('');
}
