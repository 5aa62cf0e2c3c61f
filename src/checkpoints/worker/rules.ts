// Which folders a capture leaves out. git itself is never run, since a repository can make it run a command's code.
import fs from 'node:fs';
import path from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { attempt } from '../../workspace/best-effort.ts';
import { type OpenFolder, readFile, split } from './tree.ts';

/** Rules past these limits are not applied, so more is covered and not less. */
const MAX_FILE_BYTES = 64 * 1024;
const MAX_BYTES = 1024 * 1024;

/** The texts of the ignore files, each with its folder: from the workdir, or for one above it the way down from there. */
interface Texts {
  inside: [folder: string, text: string][];
  above: [wayDown: string, text: string][];
}

const parse = (text: string): Ignore => ignore({ ignorecase: false, allowRelativePaths: true }).add(text);

function rulesIn(address: string, isRepository: boolean): string {
  const names = isRepository ? ['.git/info/exclude', '.gitignore'] : ['.gitignore'];
  const texts = names.flatMap((name) => attempt(() => readFile(`${address}/${name}`, MAX_FILE_BYTES + 1)) ?? []);
  return texts.flatMap((text) => (text.length > MAX_FILE_BYTES ? [] : new TextDecoder().decode(text))).join('\n');
}

export class Rules {
  readonly #texts: Texts;
  readonly #inside: Map<string, Ignore>;
  readonly #above: [string, Ignore][];
  #bytes = 0;

  /** Takes what `toString` gave. */
  constructor(saved: string | undefined) {
    this.#texts = saved ? JSON.parse(saved) : { inside: [], above: [] };
    this.#inside = new Map(this.#texts.inside.map(([folder, text]) => [folder, parse(text)]));
    this.#above = this.#texts.above.map(([wayDown, text]) => [wayDown, parse(text)]);
  }

  /** The rules of the repository that a workdir is part of, nearest first. One that ignores the workdir has no say. */
  static above(workdir: string): Rules {
    const above: Texts['above'] = [];
    for (let folder = workdir; !fs.existsSync(`${folder}/.git`); ) {
      if (folder === '/') return new Rules(undefined);
      folder = path.dirname(folder);
      above.push([path.relative(folder, workdir), rulesIn(folder, true)]);
    }
    const isIgnored = above.some(([wayDown, text]) => parse(text).ignores(`${wayDown}/`));
    return new Rules(JSON.stringify({ inside: [], above: isIgnored ? [] : above }));
  }

  /** Adds the rules of a folder that has these entries. */
  read(folder: OpenFolder, names: string[]): void {
    const isRepository = names.includes('.git');
    const text = isRepository || names.includes('.gitignore') ? rulesIn(folder.address, isRepository) : '';
    if (!text || this.#bytes + text.length > MAX_BYTES) return;
    this.#bytes += text.length;
    this.#texts.inside.push([folder.path, text]);
    this.#inside.set(folder.path, parse(text));
  }

  /** The nearest file that has a rule for the folder decides. */
  ignores(folder: string): boolean {
    if (split(folder)[1] === 'node_modules') return true;
    const applying: [string, Ignore | undefined][] = [];
    for (let at = folder; at; ) {
      [at] = split(at);
      applying.push([folder.slice(at ? at.length + 1 : 0), this.#inside.get(at)]);
    }
    for (const [wayDown, rules] of this.#above) applying.push([`${wayDown}/${folder}`, rules]);
    const verdicts = applying.map(([relative, rules]) => rules?.test(`${relative}/`));
    return verdicts.find((verdict) => verdict?.ignored || verdict?.unignored)?.ignored ?? false;
  }

  toString(): string {
    return JSON.stringify(this.#texts);
  }
}
