import type { Bearer } from '../../auth/access-tokens.ts';
import { ByIdQuery, pageOf, ServerTokensQuery } from '../../protocol/queries.ts';
import { CreateServerToken, CreateSessionToken, Identity, ListedToken, Scope, Token } from '../../protocol/tokens.ts';
import { json, noContent, route } from '../route.ts';

function identityOf(bearer: Bearer | undefined): Identity {
  if (typeof bearer !== 'object')
    return { kind: 'operator', session_id: null, owner: null, scopes: Scope.options, expires_at: null };
  const { session_id, owner, scopes, expires_at } = bearer;
  return { kind: session_id ? 'session' : owner ? 'owner' : 'server', session_id, owner, scopes, expires_at };
}

export const tokenRoutes = [
  route('POST', '/sessions/:id/tokens', {
    id: 'createSessionToken',
    summary: 'Make a token that reaches this session alone',
    access: 'operator',
    body: CreateSessionToken,
    isSecret: true,
    responses: { 201: Token },
    refusals: ['sandbox_required'],
    async handle({ params, body, sessions, tokens }) {
      if (body.scopes.some((scope) => scope !== 'read'))
        sessions.refuseIfBareShell(await sessions.read.settings(params.id));
      return json(await tokens.mint(params.id, body), 201);
    },
  }),
  route('GET', '/sessions/:id/tokens', {
    id: 'listSessionTokens',
    summary: "List a session's valid tokens, without their secrets",
    access: 'operator',
    query: ByIdQuery,
    responses: { 200: pageOf(ListedToken) },
    async handle({ params, query, sessions, tokens }) {
      await sessions.read.settings(params.id);
      return json(await tokens.list(params.id, query));
    },
  }),
  route('DELETE', '/sessions/:id/tokens/:token_id', {
    id: 'revokeSessionToken',
    summary: "Revoke a session's token and end its streams",
    access: 'operator',
    responses: { 204: 'none' },
    handle: ({ params, tokens }) => tokens.revoke(params.id, params.token_id).then(noContent),
  }),
  route('POST', '/tokens', {
    id: 'createServerToken',
    summary: "Make a token for one owner's sessions, or one that reads every session and the metrics",
    access: 'operator',
    body: CreateServerToken,
    isSecret: true,
    responses: { 201: Token },
    refusals: ['sandbox_required'],
    async handle({ body, sessions, tokens }) {
      if (body.scopes?.includes('sessions')) {
        await sessions.check(body.session ?? {});
        sessions.refuseIfBareShell(body.session ?? {});
      }
      return json(await tokens.mint(null, body), 201);
    },
  }),
  route('GET', '/tokens', {
    id: 'listServerTokens',
    summary: "List the valid server-wide and owners' tokens, without their secrets",
    access: 'operator',
    query: ServerTokensQuery,
    responses: { 200: pageOf(ListedToken) },
    handle: async ({ query, tokens }) => json(await tokens.list(null, query)),
  }),
  route('DELETE', '/tokens/:token_id', {
    id: 'revokeServerToken',
    summary: "Revoke a server-wide token or an owner's, and end its streams",
    access: 'operator',
    responses: { 204: 'none' },
    handle: ({ params, tokens }) => tokens.revoke(null, params.token_id).then(noContent),
  }),
  route('GET', '/whoami', {
    id: 'whoami',
    summary: 'Say what the token of this request may do',
    access: 'any',
    responses: { 200: Identity },
    handle: ({ bearer }) => json(identityOf(bearer)),
  }),
];
