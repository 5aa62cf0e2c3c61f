// A project's conventions and skills, as the model is shown them. Commands can write to the workdir and this code runs
// outside their sandbox, so no link is taken on trust.
import { constants, lstatSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { isBlank, isObject, messageOf, wholeCharacters } from '../protocol/text.ts';
import { attempt } from './best-effort.ts';
import { ignoring } from './faults.ts';
import type { Workdir } from './folder.ts';
import { type Folders, isInOwnFolder } from './layout.ts';
import { isWithin } from './paths.ts';

/** A folder's conventions are in the first of these files that it has. */
const CONVENTION_FILES = ['AGENTS.md', 'CLAUDE.md'];
const SKILLS_FOLDER = '.agents/skills';

/** In characters: of one file, and of all the notes together. */
const MAX_FILE = 32 * 1024;
const MAX_TOTAL = 3 * MAX_FILE;

const MAX_SKILLS = 100;
const MAX_FRONT_MATTER = 8 * 1024;
const MAX_DESCRIPTION = 1024;

export interface ProjectNotes {
  text: string;
  truncated: boolean;
}

interface Project {
  workdir: string;
  /** The folders from the repository's root down to the workdir. */
  folders: string[];
  own: Folders;
}

/** Returns undefined if the project has no notes. The nearest folder's are the last to be cut to fit `maxLength`. */
export async function readProjectNotes(
  workdir: Workdir,
  own: Folders,
  maxLength: number,
): Promise<ProjectNotes | undefined> {
  if (workdir.isManaged && lacksNotes(workdir.path)) return undefined;
  const project = { workdir: workdir.path, folders: await foldersDownTo(workdir), own };
  const found = await Promise.all([listSkills(project), ...project.folders.map((at) => readConventions(project, at))]);
  let [left, truncated] = [Math.min(maxLength, MAX_TOTAL), false];
  const parts: string[] = [];
  for (const { heading, body, source } of found.filter((part) => !!part).reverse()) {
    const length = wholeCharacters(body, Math.min(body.length, MAX_FILE, left));
    const note = length < body.length ? `\n[… cut after ${length} characters: the rest is in ${source} …]` : '';
    parts.unshift(`${heading}\n\n${body.slice(0, length)}${note}`);
    left -= length;
    truncated ||= note !== '';
  }
  return parts.length > 0 ? { text: parts.join('\n\n'), truncated } : undefined;
}

/** With no wait for the thread pool, a turn's start and its first request share a commit. */
const lacksNotes = (folder: string): boolean =>
  [...CONVENTION_FILES, path.dirname(SKILLS_FOLDER)].every(
    (name) => !attempt(() => lstatSync(path.join(folder, name), { throwIfNoEntry: false })),
  );

/** Above a workspace that the server made lies the server's own project, which is no tenant's business. */
async function foldersDownTo({ path: workdir, isManaged }: Workdir): Promise<string[]> {
  const folders = [workdir];
  if (isManaged) return folders;
  for (let at = workdir; at !== path.dirname(at); at = path.dirname(at)) folders.push(path.dirname(at));
  const isRoot = await Promise.all(folders.map((at) => fs.lstat(path.join(at, '.git')).then(Boolean, () => false)));
  return folders.slice(0, Math.max(0, isRoot.indexOf(true)) + 1).reverse();
}

async function readConventions(project: Project, folder: string) {
  const files = CONVENTION_FILES.map((name) => path.join(folder, name));
  const texts = await Promise.all(files.map((file) => readText(project, file, MAX_FILE).catch(asNote)));
  const index = texts.findIndex((text) => !isBlank(text));
  if (index < 0) return undefined;
  const source = path.relative(project.workdir, files[index] ?? '');
  return { heading: `The conventions in ${source}:`, body: texts[index] ?? '', source };
}

/** Only the workdir's skills are listed, since the model's tools could not open any above it. */
async function listSkills(project: Project) {
  const entries: string[] = [];
  const listing = await fs.opendir(path.join(project.workdir, SKILLS_FOLDER)).catch(() => []);
  for await (const { name } of listing) if (entries.push(name) > 10 * MAX_SKILLS) break;
  const lines: string[] = [];
  for (const entry of entries.sort()) {
    const file = path.join(SKILLS_FOLDER, entry, 'SKILL.md');
    const text = await readText(project, path.join(project.workdir, file), MAX_FRONT_MATTER).catch(() => '');
    if (isBlank(text)) continue;
    const [name, description] = [fieldOf(text, 'name') || entry, fieldOf(text, 'description')];
    const isOneTooMany = lines.length === MAX_SKILLS;
    lines.push(isOneTooMany ? `- More are in ${SKILLS_FOLDER}.` : `- ${name} (${file}): ${description}`);
    if (isOneTooMany) break;
  }
  const heading = "The project's skills. When one suits the task, read its file first:";
  return lines.length > 0 ? { heading, body: lines.join('\n'), source: SKILLS_FOLDER } : undefined;
}

/**
 * Returns a field of a skill's front matter, on one line. A YAML parser will not do: people write `description: Use
 * when: …`, which is not YAML, and a few kilobytes of brackets would hold the event loop for a fifth of a second.
 */
function fieldOf(skill: string, key: string): string {
  const frontMatter = /^---[ \t]*\n(.*?)\n---/s.exec(skill.slice(0, MAX_FRONT_MATTER))?.[1] ?? '';
  const value = new RegExp(`^${key}:(?: +[>|][+-]?$)?(.*(?:\\n+[ \\t].*)*)`, 'm').exec(frontMatter)?.[1] ?? '';
  const line = value
    .trim()
    .replace(/\s+/g, ' ')
    .replace(/^(["'])(.*)\1$/, '$2');
  return line.slice(0, wholeCharacters(line, MAX_DESCRIPTION));
}

/** Returns more than `length` characters if the file has them, and none if it is missing. */
async function readText(project: Project, file: string, length: number): Promise<string> {
  const target = await fs.realpath(file).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (!target) return '';
  if (!mayFollow(project, file, target)) throw new Error('it is a link that leads out of the project');
  // Without O_NONBLOCK, opening a FIFO waits for a writer.
  const handle = await fs.open(target, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    // A folder on the way may have become a link since the check. Linux can say what was really opened.
    const opened = await fs.readlink(`/proc/self/fd/${handle.fd}`).catch(() => fs.realpath(target));
    const stats = await handle.stat();
    if (opened !== target || !stats.isFile()) throw new Error('it is not a regular file');
    const { buffer, bytesRead } = await handle.read(Buffer.alloc(Math.min(stats.size, 4 * length + 8)));
    return legacyHookDecode(buffer.subarray(0, bytesRead)).replace(/\r\n?/g, '\n');
  } finally {
    await handle.close();
  }
}

/** The sandbox hides the rest of the repository, such as its `.env`, so a link that a command made must not show it. */
function mayFollow({ workdir, folders: [root = workdir], own }: Project, file: string, target: string): boolean {
  if (isWithin(workdir, target)) return true;
  const isNotes = isWithin(workdir, file) ? CONVENTION_FILES.includes(path.basename(target)) : target.endsWith('.md');
  return isNotes && isWithin(root, target) && !isInOwnFolder(target, own);
}

const asNote = (error: unknown): string =>
  `[This file could not be read: ${isObject(error) && error.code ? error.code : messageOf(error)}.]`;
