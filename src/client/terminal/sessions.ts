import { createInterface } from 'node:readline/promises';
import { Midturn, type Session } from '../client.ts';
import { clip, escapeControlCodes } from './text.ts';

const SHOWN = 20;
const TITLE_COLUMNS = 60;

interface Search {
  url: string;
  token: string;
  /** Text that the title contains. */
  q: string;
}

/** The sessions that changed last, after any that wait for a person. */
async function findSessions({ url, token, q }: Search): Promise<Session[]> {
  const midturn = new Midturn({ url, token, retries: 0 });
  const pages = await Promise.all(
    (['waiting', 'paused', undefined] as const).map((status) =>
      midturn.listSessions({ q, status, sort: 'updated_at', limit: SHOWN }),
    ),
  );
  const found = new Map(pages.flatMap(({ data }) => data).map((session) => [session.id, session]));
  if (found.size === 0) throw new Error(q ? 'No session has that in its title.' : 'There is no session yet.');
  return [...found.values()].slice(0, SHOWN);
}

function lineOf({ id, status, updated_at, title, workdir, forked_from }: Session): string {
  const time = new Date(updated_at).toLocaleString('sv', { dateStyle: 'short', timeStyle: 'short' });
  const fork = forked_from ? '  (fork)' : '';
  return escapeControlCodes(`${id}  ${status.padEnd(7)}  ${time}  ${clip(title ?? workdir, TITLE_COLUMNS)}${fork}`);
}

export const listSessions = async (search: Search): Promise<string> =>
  (await findSessions(search)).map(lineOf).join('\n');

/** Asks which session is meant, and gives its id, or nothing if the user leaves. */
export async function pickSession(
  search: Search,
  { stdin, stdout }: { stdin: NodeJS.ReadableStream & { isTTY?: boolean }; stdout: NodeJS.WritableStream } = process,
): Promise<string | undefined> {
  if (!stdin.isTTY) throw new Error('--pick needs a terminal. `midturn sessions` lists the ids.');
  const sessions = await findSessions(search);
  for (const [index, session] of sessions.entries())
    stdout.write(`${String(index + 1).padStart(2)}  ${lineOf(session)}\n`);
  const answers = createInterface({ input: stdin, output: stdout, prompt: `Which, from 1 to ${sessions.length}? ` });
  try {
    answers.prompt();
    for await (const answer of answers) {
      const session = sessions[Number(answer) - 1];
      if (session) return session.id;
      answers.prompt();
    }
    return undefined;
  } finally {
    answers.close();
  }
}
