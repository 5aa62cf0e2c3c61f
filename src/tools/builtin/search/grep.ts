// The search for machines without ripgrep. It blocks and changes the working folder, so it needs a process to itself.
import fs from 'node:fs';
import path from 'node:path';
import { messageOf } from '../../../protocol/text.ts';
import { sieveFor } from './sieve.ts';

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY } = fs.constants;

const SKIPPED = ['.git', 'node_modules'];
const NEWLINE = 10;

/** A file is read this much at a time. A longer line is searched in pieces. */
const PIECE_BYTES = 2 ** 20;
/** Of a longer line, only the part around its first match is shown. */
const SHOWN_LENGTH = 2000;

/** Prints `file:number:line` for each line that matches, in a file or under a folder. False if there was none. */
export function grep(pattern: string, top: string, print: (text: string) => void): boolean {
  const [regex, sieve] = [compile(pattern), sieveFor(pattern)];
  const buffer = Buffer.allocUnsafe(PIECE_BYTES);
  let hasFound = false;
  for (const [folder, name] of filesAt(top)) {
    /** The line that has been counted up to, and the last that matched. */
    let [number, shown] = [1, 0];
    for (const { bytes, isLast } of piecesOf(name, buffer)) {
      const raw = bytes.toString('latin1');
      let counted = 0;
      for (const [start, end] of linesWith(sieve, raw)) {
        const line = bytes.toString('utf8', start, raw[end - 1] === '\r' ? end - 1 : end);
        const at = line.search(regex);
        if (at < 0) continue;
        number += countNewlines(raw.slice(counted, start));
        if (number > shown) print(`${path.join(folder, name)}:${number}:${excerpt(line, at)}`);
        [hasFound, shown, counted] = [true, number, start];
      }
      if (!isLast) number += countNewlines(raw.slice(counted));
    }
  }
  return hasFound;
}

function* linesWith(sieve: RegExp, text: string): Generator<[start: number, end: number]> {
  sieve.lastIndex = 0;
  for (let hit = sieve.exec(text); hit && hit.index < text.length; hit = sieve.exec(text)) {
    const newline = text.indexOf('\n', hit.index);
    const end = newline < 0 ? text.length : newline;
    yield [hit.index === 0 ? 0 : text.lastIndexOf('\n', hit.index - 1) + 1, end];
    sieve.lastIndex = end + 1;
  }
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

function countNewlines(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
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
