// `midturn acp`: the Agent Client Protocol on stdio, carried out through the public API.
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
import { inputOf, parseSteering } from './content.ts';
import { answering, NOT_FOUND } from './errors.ts';
import { OpenSession } from './session.ts';
import { checkSetup } from './setup.ts';

interface Options {
  url: string;
  token: string;
  version: string;
}

/** How long a cancel that came just before the end of the input has to reach the server. */
const EXIT_GRACE_MS = 2000;

/** Serves an editor until it closes the input. Its sessions go on afterwards. */
export async function serveEditor(
  { url, token, version }: Options,
  { stdin, stdout }: { stdin: Readable; stdout: Writable } = process,
): Promise<void> {
  const midturn = new Midturn({ url, token });
  // A wrong address is reported at once. Only a server that has answered is worth waiting for.
  const impatient = new Midturn({ url, token, retries: 0 });
  const sessions = new Map<string, OpenSession>();
  const turnsOf = (id: string) => (sessions.get(id) ?? notOpen(id)).turns;
  const open = async (session: Session, request: NewSessionRequest, client: AgentContext) => {
    const opened = new OpenSession(midturn, session, client, await checkSetup(session, request));
    void sessions.get(session.id)?.close();
    sessions.set(session.id, opened);
    return opened;
  };

  const connection = agent({ name: 'midturn' })
    .onRequest('initialize', () => capabilities(version))
    .onRequest('session/new', ({ params, client }) =>
      answering(async () => {
        const session = await impatient.createSession({ workdir: params.cwd, approval: ['bash'] });
        (await open(session, params, client)).follow();
        return { sessionId: session.id };
      }),
    )
    .onRequest('session/load', ({ params, client }) =>
      answering(async () => (await open(await impatient.getSession(params.sessionId), params, client)).load()),
    )
    .onRequest('session/prompt', ({ params }) =>
      answering(async () => ({ stopReason: await turnsOf(params.sessionId).prompt(inputOf(params.prompt)) })),
    )
    .onRequest('_session/steering', parseSteering, ({ params: { sessionId, prompt, _meta } }) =>
      answering(() => turnsOf(sessionId).steer(inputOf(prompt), _meta?.steering?.idleBehavior !== 'promptRequired')),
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

function notOpen(sessionId: string): never {
  throw new RequestError(NOT_FOUND, `The session ${JSON.stringify(sessionId)} is not open. Send session/load first.`);
}
