// `midturn acp`: the Agent Client Protocol on stdio, carried out through the public API.
import { realpath } from 'node:fs/promises';
import { Readable, Writable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import {
  type AgentContext,
  agent,
  type InitializeResponse,
  MessageTooLargeError,
  type NewSessionRequest,
  ndJsonStream,
  PROTOCOL_VERSION,
  RequestError,
} from '@agentclientprotocol/sdk';
import { Midturn, type Session } from '../client.ts';
import { parseSteering } from './content.ts';
import { Editor } from './editor.ts';
import { NOT_FOUND, withReadableErrors } from './errors.ts';
import { OpenSession } from './session.ts';

interface Options {
  url: string;
  token: string;
  version: string;
}

/** How long a cancel that came just before the end of the input has to reach the server. */
const EXIT_GRACE_MS = 2000;

/** Serves an editor until it closes the input. The editor's sessions go on afterwards. */
export async function serveEditor(
  { url, token, version }: Options,
  { stdin, stdout }: { stdin: Readable; stdout: Writable } = process,
): Promise<void> {
  const midturn = new Midturn({ url, token });
  // A wrong address is reported at once. Only a server that has answered is worth waiting for.
  const withoutRetries = new Midturn({ url, token, retries: 0 });
  const sessions = new Map<string, OpenSession>();
  let hasForms = false;
  const turnsOf = (id: string) => (sessions.get(id) ?? notOpen(id)).turns;
  const open = async (session: Session, request: NewSessionRequest, client: AgentContext) => {
    const { folder, warnings } = await checkSetup(session, request);
    const editor = new Editor(client, session.id, folder, hasForms);
    // A fork has its source's plan, and no event that tells of it.
    if (session.plan.length > 0) editor.showPlan(session.plan);
    const opened = new OpenSession(midturn, editor, warnings);
    void sessions.get(session.id)?.close();
    sessions.set(session.id, opened);
    return opened;
  };

  const connection = agent({ name: 'midturn' })
    .onRequest('initialize', ({ params }) => {
      hasForms = Boolean(params.clientCapabilities?.elicitation?.form);
      return capabilities(version);
    })
    .onRequest('session/new', ({ params, client }) =>
      withReadableErrors(async () => {
        const session = await withoutRetries.createSession({
          workdir: params.cwd,
          approval: ['bash'],
          questions: true,
        });
        (await open(session, params, client)).follow();
        return { sessionId: session.id };
      }),
    )
    .onRequest('session/load', ({ params, client }) =>
      withReadableErrors(async () =>
        (await open(await withoutRetries.getSession(params.sessionId), params, client)).load(),
      ),
    )
    .onRequest('session/prompt', ({ params }) =>
      withReadableErrors(async () => ({ stopReason: await turnsOf(params.sessionId).prompt(params.prompt) })),
    )
    .onRequest('_session/steering', parseSteering, ({ params: { sessionId, prompt, _meta } }) =>
      withReadableErrors(() => turnsOf(sessionId).steer(prompt, _meta?.steering?.idleBehavior !== 'promptRequired')),
    )
    .onNotification('session/cancel', ({ params }) => sessions.get(params.sessionId)?.turns.cancel())
    .connect(ndJsonStream(Writable.toWeb(stdout), Readable.toWeb(stdin)));

  await connection.closed;
  const closed = Promise.all([...sessions.values()].map((session) => session.close()));
  await Promise.race([closed, setTimeout(EXIT_GRACE_MS, undefined, { ref: false })]);
  if (connection.signal.reason instanceof MessageTooLargeError) throw connection.signal.reason;
}

const capabilities = (version: string): InitializeResponse => ({
  protocolVersion: PROTOCOL_VERSION,
  agentInfo: { name: 'midturn', title: 'Midturn', version },
  agentCapabilities: { loadSession: true, promptCapabilities: { image: true, embeddedContext: true } },
  authMethods: [],
  _meta: { steering: { supported: true } },
});

/** Finds the workdir as the editor knows it, and warns of what the editor asked for and does not get. */
async function checkSetup({ workdir }: Session, { cwd, mcpServers }: NewSessionRequest) {
  const isSameFolder = (await realpath(cwd).catch(() => cwd)) === workdir;
  const warnings = isSameFolder ? [] : [`This session works in ${workdir}, and not in ${cwd}.`];
  if (mcpServers.length > 0) {
    const names = mcpServers.map(({ name }) => name).join(', ');
    warnings.push(`The editor's MCP servers are not used: ${names}. Put them in the server's MIDTURN_MCP_CONFIG.`);
  }
  return { folder: isSameFolder ? cwd : workdir, warnings };
}

function notOpen(sessionId: string): never {
  throw new RequestError(NOT_FOUND, `The session ${JSON.stringify(sessionId)} is not open. Send session/load first.`);
}
