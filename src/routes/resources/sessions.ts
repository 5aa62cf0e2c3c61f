import type { SessionFilter } from '../../db/listings.ts';
import { Input, Message } from '../../protocol/content.ts';
import { invalid } from '../../protocol/errors.ts';
import { BAD_CURSOR, ListQuery, MessagePage, pageOf, SessionsQuery } from '../../protocol/queries.ts';
import { CreateSession, ForkSession, Session, UpdateSession } from '../../protocol/sessions.ts';
import { ownerOf, permit } from '../auth.ts';
import { type ApiRequest, json, noContent, route } from '../route.ts';

const METADATA = 'metadata.';
const MAX_METADATA_FILTERS = 20;

/** An owner's token brings the settings of its sessions. Unless those say so, its approvals cannot add hosts. */
export function settingsFor(
  { sessions, bearer }: Pick<ApiRequest, 'sessions' | 'bearer'>,
  given: CreateSession,
): CreateSession {
  if (typeof bearer !== 'object') return given;
  const fields = { ask_for_hosts: false, ...bearer.session, ...given, owner: bearer.owner ?? undefined };
  sessions.refuseIfBareShell(fields);
  return fields;
}

function filterOf(query: SessionsQuery): SessionFilter {
  const { status, parent, q, sort, cursor } = query;
  const byUpdate = sort === 'updated_at';
  if (cursor && cursor.includes('-') !== byUpdate) throw invalid(`cursor: ${BAD_CURSOR}, with the same sort`);
  const names = Object.keys(query).filter((name) => name.startsWith(METADATA));
  if (names.length > MAX_METADATA_FILTERS) throw invalid(`metadata: filter by at most ${MAX_METADATA_FILTERS} keys.`);
  return {
    status,
    parent,
    q,
    byUpdate,
    metadata: names.map((name) => [name.slice(METADATA.length), String(query[name])]),
  };
}

export const sessionRoutes = [
  route('POST', '/sessions', {
    id: 'createSession',
    summary: 'Create a session',
    access: 'sessions',
    body: CreateSession,
    responses: { 201: Session },
    refusals: ['sandbox_required', 'owner_limit'],
    async handle({ body, bearer, sessions, once }) {
      const fields = settingsFor({ sessions, bearer }, body);
      const { id } = await once((key) => sessions.create(fields, key));
      return json(await sessions.read.session(id), 201);
    },
  }),
  route('GET', '/sessions', {
    id: 'listSessions',
    summary: "List or search sessions, newest first. A session's own token can list only its children",
    access: 'any',
    query: SessionsQuery,
    responses: { 200: pageOf(Session) },
    refusals: ['forbidden', 'not_found'],
    async handle({ query, bearer, sessions }) {
      await permit(sessions, bearer, query.parent === undefined ? 'overview' : 'read', query.parent);
      const owner = ownerOf(bearer) ?? query.owner;
      if (query.owner !== undefined && query.owner !== owner) return json({ data: [], next_cursor: null });
      return json(await sessions.read.sessions(query, { ...filterOf(query), owner }));
    },
  }),
  route('GET', '/sessions/:id', {
    id: 'getSession',
    summary: 'Get a session',
    access: 'read',
    responses: { 200: Session },
    handle: async ({ params, sessions }) => json(await sessions.read.session(params.id)),
  }),
  route('PATCH', '/sessions/:id', {
    id: 'updateSession',
    summary: "Change a session's settings; null clears one",
    access: 'sessions',
    body: UpdateSession,
    clearsOnNull: true,
    refusals: ['child_session'],
    responses: { 200: Session },
    handle: async ({ body, sessions, send }) =>
      json(await sessions.read.session(await send({ type: 'update', ...body }))),
  }),
  route('DELETE', '/sessions/:id', {
    id: 'deleteSession',
    summary: 'Interrupt a session and delete it, with its children and the workspace that the server made for it',
    access: 'sessions',
    responses: { 204: 'none' },
    refusals: ['child_session'],
    handle: ({ params, sessions }) => sessions.node.delete(params.id).then(noContent),
  }),
  route('GET', '/sessions/:id/messages', {
    id: 'listMessages',
    summary: 'List the stored history, compacted or not, without context, summaries or steer markers',
    access: 'read',
    query: ListQuery,
    responses: { 200: MessagePage },
    handle: async ({ params, query, sessions }) => json(await sessions.read.messages(params.id, query)),
  }),
  route('POST', '/sessions/:id/messages', {
    id: 'injectMessage',
    summary: 'Append a user message without starting a turn',
    access: 'operator',
    body: Input,
    responses: { 201: Message },
    refusals: ['session_busy', 'child_session'],
    async handle({ params, body, sessions, send }) {
      const position = await send({ type: 'inject', ...body });
      return json(await sessions.read.message(params.id, Number(position)), 201);
    },
  }),
  route('POST', '/sessions/:id/fork', {
    id: 'forkSession',
    summary: 'Make a new session with the history and persisted steers through an ended turn',
    access: 'sessions',
    body: ForkSession,
    responses: { 201: Session },
    refusals: ['session_busy', 'child_session', 'owner_limit'],
    async handle({ params, body, sessions, once }) {
      const { id } = await once((key) => sessions.fork(params.id, body, key));
      return json(await sessions.read.session(id), 201);
    },
  }),
];
