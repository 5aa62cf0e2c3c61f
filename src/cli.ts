#!/usr/bin/env node
import path from 'node:path';
import { parseArgs } from 'node:util';
import { help } from './cli/help.ts';
import { gatherSettings, parseSettings, SETTINGS } from './config.ts';
import { version } from './package.ts';
import { Intent } from './protocol/steers.ts';
import { messageOf } from './protocol/text.ts';

const options = {
  ...Object.fromEntries(SETTINGS.map(({ flag }) => [flag, { type: 'string' as const }])),
  url: { type: 'string' },
  workdir: { type: 'string' },
  pick: { type: 'boolean' },
  intent: { type: 'string' },
  persist: { type: 'boolean' },
  'no-persist': { type: 'boolean' },
  tasks: { type: 'string' },
  repeats: { type: 'string' },
  budget: { type: 'string' },
  json: { type: 'boolean' },
  'dry-run': { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean', short: 'v' },
} as const;

/** Runs a command and returns its exit code. Each command loads only what it needs. */
async function main(): Promise<number> {
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const [command, ...words] = positionals;
  if (values.version) return print(version());
  if (values.help || command === undefined || command === 'help') return print(help());
  const given = gatherSettings(values, process.env);
  const settings = parseSettings(given);
  const expect = (usage: string, least: number, most = least) => {
    if (words.length < least || words.length > most) throw new Error(`Usage: midturn ${command} ${usage}`);
  };
  const url = values.url || process.env.MIDTURN_URL;
  const local = () => import('./cli/local-server.ts');
  const server = async () => (await local()).findServer(given, url);
  const sessions = () => import('./client/terminal/sessions.ts');
  const search = async () => ({ ...(await server()), q: words.join(' ') });

  switch (command) {
    case 'serve':
      expect('[--SETTING VALUE]...', 0);
      return (await import('./cli/serve.ts')).serve(given);
    case 'token':
      expect('', 0);
      // The commands on /docs send what this prints to the server on that port.
      return print('port' in values ? (await server()).token : (await local()).findToken(given, url));
    case 'backup':
      expect('FILE', 1);
      if (settings.databaseUrl)
        throw new Error('MIDTURN_DATABASE_URL is set, so the data is in PostgreSQL. Use `pg_dump --schema midturn`.');
      await (await import('./db/sqlite/backup.ts')).backUp(settings.dataDir, String(words[0]));
      return print(`Copied the database to ${words[0]}`);
    case 'copy':
      expect('DATABASE_URL', 1);
      return print(await (await import('./cli/copy.ts')).copy(settings, String(words[0])));
    case 'sessions':
      return print(await (await sessions()).listSessions(await search()));
    case 'chat': {
      const { pick, workdir } = values;
      expect('[SESSION | --pick [TEXT] | --workdir FOLDER]', 0, pick ? Number.POSITIVE_INFINITY : 1);
      if (workdir !== undefined && (pick || words.length > 0))
        throw new Error('--workdir is for a new session. One that exists keeps its folder.');
      const sessionId = pick ? await (await sessions()).pickSession(await search()) : words[0];
      if (pick && !sessionId) return 1;
      const { chat } = await import('./client/terminal/chat.ts');
      await chat({ ...(await server()), sessionId, workdir: workdir && path.resolve(workdir) });
      return 0;
    }
    case 'steer': {
      expect('SESSION "text" [--intent INTENT] [--[no-]persist]', 2, Number.POSITIVE_INFINITY);
      const intent = Intent.optional().safeParse(values.intent);
      if (!intent.success) throw new Error(`Bad --intent: use ${Intent.options.join(', ')}.`);
      const [sessionId = '', ...text] = words;
      const persist = values['no-persist'] ? false : values.persist;
      const steer = { sessionId, text: text.join(' '), intent: intent.data, persist };
      return (await import('./client/terminal/steer.ts')).steerOnce({ ...(await server()), ...steer });
    }
    case 'acp':
      expect('[--url URL] [--token TOKEN]', 0);
      await (await import('./client/acp/agent.ts')).serveEditor({ ...(await server()), version: version() });
      return 0;
    case 'eval':
      expect('[--tasks NAMES] [--repeats N] [--budget TOKENS] [--json] [--dry-run]', 0);
      return (await import('./cli/eval.ts')).evaluate(given, values);
    default:
      throw new Error(`There is no command ${JSON.stringify(command)}. See midturn --help.`);
  }
}

function print(text: string): number {
  console.log(text);
  return 0;
}

const code = await main().catch((error) => {
  console.error(`midturn: ${messageOf(error)}`);
  return 1;
});
// A plugin's timer or socket must not keep the process alive, but what has been printed must get out first.
process.stderr.write('', () => process.stdout.write('', () => process.exit(code)));
