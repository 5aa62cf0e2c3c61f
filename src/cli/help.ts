import { SETTINGS } from '../config.ts';

export const help = (): string => `Midturn: an HTTP server for AI agents that you can talk to while they work.

Commands:
  midturn serve                   Run the server
  midturn token                   Print the operator's token
  midturn backup FILE             Copy the database, even while a server is using it
  midturn copy DATABASE_URL       Copy a stopped data folder into an empty PostgreSQL database
  midturn sessions [TEXT]         List recent sessions, or those with that text in their title
  midturn chat [SESSION]          Talk to a new or existing session
  midturn steer SESSION "text"    Steer a session, and print the receipt
  midturn acp                     Speak the Agent Client Protocol on stdio, for an editor
  midturn eval                    Measure how well the model follows steers. It spends tokens
  midturn --help, --version

For sessions, chat, steer and acp:
  --url URL                       The server (MIDTURN_URL); by default, that of the data folder
  --pick [TEXT]                   Choose the session to chat with from a list
  --workdir FOLDER                Where a new chat works; by default, in a folder that the server makes
  --intent INTENT                 instruction, note, constraint, correction, redirect or stop
  --persist, --no-persist         Keep the steer for later turns, or do not

For eval:
  --tasks NAMES                   Only these tasks, with commas between them
  --repeats N                     Runs of each task in each condition (3)
  --budget TOKENS                 Stop after this many; by default, twice the estimate
  --json                          Print the report as JSON
  --dry-run                       Say what it would spend, and call no model

Settings. Each is also a variable: --data-dir is MIDTURN_DATA_DIR.
${SETTINGS.map(({ flag, description }) => `  --${flag.padEnd(30)}${description}`).join('\n')}

The models' clients read ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, ANTHROPIC_BASE_URL, OPENAI_API_KEY, OPENAI_BASE_URL,
HTTPS_PROXY and NO_PROXY.`;
