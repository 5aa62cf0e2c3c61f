import type { Bearer } from '../auth/access-tokens.ts';
import { CreateServerToken, CreateSessionToken, Identity, Scope, Token } from '../protocol/tokens.ts';
import { json, noContent, route } from './route.ts';

function identityOf(bearer: Bearer | undefined): Identity {
  if (typeof bearer !== 'object')
    return { kind: 'operator', session_id: null, scopes: Scope.options, expires_at: null };
  const { session_id, scopes, expires_at } = bearer;
  return { kind: session_id ? 'session' : 'server', session_id, scopes, expires_at };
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
    async handle({ params, body, agent, tokens }) {
      if (body.scopes.some((scope) => scope !== 'read')) await agent.refuseIfBareShell(params.id);
      return json(await tokens.mint(params.id, body), 201);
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
    summary: 'Make a token that reads every session and the metrics',
    access: 'operator',
    body: CreateServerToken,
    isSecret: true,
    responses: { 201: Token },
    handle: async ({ body, tokens }) => json(await tokens.mint(null, body), 201),
  }),
  route('DELETE', '/tokens/:token_id', {
    id: 'revokeServerToken',
    summary: 'Revoke a server-wide token and end its streams',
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
