import type { HonoRequest } from 'hono';
import type { Bearer } from '../auth/access-tokens.ts';
import type { TokenRow } from '../db/schema.ts';
import { rootIdOf } from '../ids.ts';
import { notFound, Refusal } from '../protocol/errors.ts';
import type { Access, Route, Services } from './route.ts';

const NO_TOKEN = 'Send the header "Authorization: Bearer TOKEN". `midturn token` prints the token.';

const NEEDS: Partial<Record<Access, string>> = {
  operator: "the operator's token",
  server: 'a server-wide token',
  overview: "a server-wide token or an owner's",
};

/** Returns the bearer of a request that the route allows. Whatever a route does not grant is denied. */
export async function authorise(services: Services, route: Route, request: HonoRequest): Promise<Bearer> {
  const bearer = await authenticate(services, route, request);
  await permit(services.sessions, bearer, route.access, request.param('id'));
  return bearer;
}

/** Refuses unless the bearer has this access, to this session if one is named. */
export async function permit(
  sessions: Services['sessions'],
  bearer: Bearer | undefined,
  access: Access,
  sessionId?: string,
) {
  if (bearer === 'operator' || access === 'any') return;
  if (sessionId !== undefined && bearer && !(await reaches(sessions, bearer, sessionId)))
    notFound('session', sessionId);
  if (!may(bearer, access))
    throw new Refusal('forbidden', `This token cannot do that. It needs ${NEEDS[access] ?? `the scope "${access}"`}.`);
  // The server may have lost its sandbox since the token was made.
  if (sessionId !== undefined && access !== 'read') sessions.refuseIfBareShell(await sessions.read.settings(sessionId));
}

/** An owner's sessions have the settings that the operator chose. */
export function authoriseBody(bearer: Bearer | undefined, { access }: Route, body: unknown): void {
  if (bearer === 'operator' || access !== 'sessions') return;
  const field = Object.keys(body ?? {}).find((name) => name !== 'title' && name !== 'turn_id');
  if (field === undefined) return;
  throw new Refusal('forbidden', `This token can give only a title. Leave out ${JSON.stringify(field.slice(0, 200))}.`);
}

/** To its holder, no session exists but those that a token is for, and their children. */
async function reaches(sessions: Services['sessions'], { session_id, owner }: TokenRow, id: string): Promise<boolean> {
  return owner === null
    ? [null, id, rootIdOf(id)].includes(session_id)
    : owner === (await sessions.read.settings(id)).owner;
}

export function may(bearer: Bearer | undefined, access: Access): boolean {
  if (typeof bearer !== 'object') return bearer === 'operator';
  const { session_id, owner, scopes } = bearer;
  if (access === 'overview') return session_id === null;
  if (access === 'server') return session_id === null && owner === null;
  return scopes.some((scope) => scope === access);
}

async function authenticate({ tokens }: Services, route: Route, request: HonoRequest): Promise<Bearer> {
  const fromHeader = /^Bearer +(\S+) *$/i.exec(request.header('authorization') ?? '')?.[1];
  const secret = fromHeader ?? (route.takesUrlToken ? request.query('token') : undefined);
  if (!secret) throw new Refusal('unauthorized', NO_TOKEN);
  const bearer = await tokens.identify(secret);
  if (bearer && (fromHeader || bearer !== 'operator')) return bearer;
  const advice = fromHeader ? 'Get a new one.' : "A URL can only carry a scoped token, never the operator's.";
  throw new Refusal('unauthorized', `The token is wrong, expired or revoked. ${advice}`);
}

/** The one owner whose sessions a bearer reaches, if there is one. */
export const ownerOf = (bearer: Bearer | undefined): string | null =>
  typeof bearer === 'object' ? bearer.owner : null;

/** A scoped token always speaks as the sender that it was made for. */
export const senderOf = (bearer: Bearer | undefined, claimed?: string): string | null =>
  typeof bearer === 'object' ? bearer.sender_id : (claimed ?? null);
