import type { HonoRequest } from 'hono';
import type { Bearer } from '../auth/access-tokens.ts';
import { notFound, Refusal } from '../protocol/errors.ts';
import type { Route, Services } from './route.ts';

const NO_TOKEN = 'Send the header "Authorization: Bearer TOKEN". `midturn token` prints the token.';

/** Gives the bearer of a request that the route allows. Whatever a route does not grant is denied. */
export async function authorise(services: Services, route: Route, request: HonoRequest): Promise<Bearer> {
  const bearer = await authenticate(services, route, request);
  const sessionId = request.param('id');
  const { access } = route;
  if (bearer === 'operator' || access === 'any') return bearer;
  // To its holder, no session exists but the one that a token is for.
  if (sessionId !== undefined && (bearer.session_id ?? sessionId) !== sessionId) notFound('session', sessionId);
  const granted = access === 'overview' ? bearer.session_id === null : bearer.scopes.some((scope) => scope === access);
  if (!granted) {
    const needs =
      { operator: "the operator's token", overview: 'a server-wide token' }[access as string] ??
      `the scope "${access}"`;
    throw new Refusal('forbidden', `This token cannot do that. It needs ${needs}.`);
  }
  // The server may have lost its sandbox since the token was made.
  if (sessionId !== undefined && access !== 'read') await services.agent.refuseIfBareShell(sessionId);
  return bearer;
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

/** A scoped token always speaks as the sender that it was made for. */
export const senderOf = (bearer: Bearer | undefined, claimed?: string): string | null =>
  typeof bearer === 'object' ? bearer.sender_id : (claimed ?? null);
