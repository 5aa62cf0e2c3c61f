// The search for machines without ripgrep. It blocks and changes the working folder, so it needs a process to itself.
import fs from 'node:fs';
import path from 'node:path';
import { messageOf } from '../../protocol/text.ts';
import { requiredTexts } from './literals.ts';

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY } = fs.constants;

const SKIPPED = ['.git', 'node_modules'];
const NEWLINE = 10;

/** A file is read this much at a time. A longer line is searched in pieces. */
const PIECE_BYTES = 2 ** 20;
/** Of a longer line, only the part around its first match is shown. */
const SHOWN_LENGTH = 2000;

/** Prints `file:number:line` for each line that matches, in a file or under a folder. False if there was none. */
export function grep(pattern: string, top: string, print: (text: string) => void): boolean {
  const regex = compile(pattern);
  const required = requiredTexts(pattern);
  const needles = required.map((text) => Buffer.from(text));
  const buffer = Buffer.allocUnsafe(PIECE_BYTES);
  let hasFound = false;
  for (const [folder, name] of filesAt(top)) {
    /** The line that the next piece starts in, and the last that matched. */
    let [number, shown] = [1, 0];
    for (const { bytes, isLast } of piecesOf(name, buffer)) {
      // Most files need not be decoded at all.
      const lines = needles.some((needle) => bytes.includes(needle)) ? bytes.toString().split('\n') : [];
      if (lines.at(-1) === '') lines.pop();
      for (const [index, whole] of lines.entries()) {
        if (number + index === shown || !required.some((text) => whole.includes(text))) continue;
        const line = whole.endsWith('\r') ? whole.slice(0, -1) : whole;
        const at = line.search(regex);
        if (at < 0) continue;
        [hasFound, shown] = [true, number + index];
        print(`${path.join(folder, name)}:${shown}:${excerpt(line, at)}`);
      }
      if (!isLast) number += countNewlines(bytes);
    }
  }
  return hasFound;
}

function compile(pattern: string): RegExp {
  try {
    // A leading `.*` changes no answer, and makes a line cost the square of its length.
    return new RegExp(pattern.replace(/^\.\*(?![*+?{])/, ''));
  } catch (error) {
    throw new Error(`invalid regex: ${messageOf(error)}`);
  }
}

/** Each file is given while its folder is the working folder. Links are not followed. */
function* filesAt(top: string): Generator<[folder: string, name: string]> {
  if (!fs.lstatSync(top).isDirectory()) {
    if (enter(path.dirname(top))) yield [path.dirname(top), path.basename(top)];
    return;
  }
  const folders = [top];
  for (let folder = folders.pop(); folder; folder = folders.pop()) {
    const entries = (enter(folder) && attempt(() => fs.readdirSync('.', { withFileTypes: true }))) || [];
    const kept = entries.filter(({ name }) => !SKIPPED.includes(name));
    for (const entry of kept) if (entry.isFile()) yield [folder, entry.name];
    for (const entry of kept.reverse()) if (entry.isDirectory()) folders.push(`${folder}/${entry.name}`);
  }
}

/** A command can swap any folder on the way for a link, so this asks the kernel where the path has led. */
const enter = (folder: string): boolean =>
  attempt(() => {
    process.chdir(folder);
    return process.cwd() === folder;
  }) ?? false;

/** A file's text, up to the first piece with a NUL. A piece ends with a line if it can, and is good until the next. */
function* piecesOf(name: string, buffer: Buffer): Generator<{ bytes: Buffer; isLast: boolean }> {
  const file = attempt(() => fs.openSync(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  if (file === undefined) return;
  for (let position = 0, isLast = false; !isLast; ) {
    const read = buffer.subarray(0, attempt(() => fs.readSync(file, buffer, 0, buffer.length, position)) ?? 0);
    if (read.includes(0)) break;
    isLast = read.length < buffer.length;
    const bytes = isLast ? read : read.subarray(0, read.lastIndexOf(NEWLINE) + 1 || read.length);
    position += bytes.length;
    yield { bytes, isLast };
  }
  fs.closeSync(file);
}

function countNewlines(bytes: Buffer): number {
  let count = 0;
  for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) count++;
  return count;
}

function excerpt(line: string, at: number): string {
  if (line.length <= SHOWN_LENGTH) return line;
  const start = Math.max(0, at - SHOWN_LENGTH / 4);
  const end = start + SHOWN_LENGTH;
  return `${start > 0 ? '…' : ''}${line.slice(start, end)}${end < line.length ? '…' : ''}`;
}

/** What is removed, swapped or closed to the server during a search is left out of it. */
function attempt<T>(act: () => T): T | undefined {
  try {
    return act();
  } catch {
    return undefined;
  }
}
