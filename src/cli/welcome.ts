import { parseSettings, type SettingsInput } from '../config.ts';
import type { Server } from '../embedding.ts';
import { DEMO_MODEL } from '../providers/demo.ts';

const quoted = (word: string) => (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** What `serve` prints when it is ready. The token is shown on a terminal only, so that no log file contains it. */
export function welcome({ url, token, model }: Server, given: SettingsInput, isTerminal: boolean): string {
  const reachable = url.replace(/\/\/(0\.0\.0\.0|\[::\])/, '//localhost');
  const folder = given.dataDir ? ` --data-dir ${quoted(parseSettings(given).dataDir)}` : '';
  const midturn = ['node', ...process.execArgv, String(process.argv[1])].map(quoted).join(' ');
  const fetchToken = given.token ? '$MIDTURN_TOKEN' : `$(${midturn} token${folder})`;
  const demo = `
  *** DEMO MODEL: replies are scripted, and no AI is involved. Tools, steering and storage are real.
  *** For a real model, set ANTHROPIC_API_KEY and leave MIDTURN_MODEL unset.
`;
  return `listening on ${url}
${model === DEMO_MODEL ? demo : ''}
Open the dashboard:

  ${reachable}/${isTerminal ? `#token=${encodeURIComponent(token)}` : ''}

Or create a session, start a turn and steer it from another terminal${given.token ? ', with MIDTURN_TOKEN set' : ''}:

  AUTH="Authorization: Bearer ${fetchToken}"
  S=${reachable}/sessions/$(curl -s -H "$AUTH" -X POST ${reachable}/sessions | cut -d'"' -f4)
  curl -sN -H "$AUTH" "$S/turns?stream=true" -d '{"text":"Find out why the build is slow"}' &
  sleep 3; curl -s -H "$AUTH" "$S/steer" -d '{"text":"Look at the linker first"}'
`;
}
