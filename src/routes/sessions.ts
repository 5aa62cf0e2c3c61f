import { Input, Message } from '../protocol/content.ts';
import { ListQuery, MessagePage, pageOf, SessionsQuery } from '../protocol/queries.ts';
import { CreateSession, ForkSession, Session, UpdateSession } from '../protocol/sessions.ts';
import { json, noContent, route } from './route.ts';

export const sessionRoutes = [
  route('POST', '/sessions', {
    id: 'createSession',
    summary: 'Create a session',
    access: 'operator',
    body: CreateSession,
    responses: { 201: Session },
    refusals: ['sandbox_required'],
    async handle({ body, agent, once }) {
      const { id } = await once((key) => agent.create(body, key));
      return json(await agent.read.session(id), 201);
    },
  }),
  route('GET', '/sessions', {
    id: 'listSessions',
    summary: 'List sessions, newest first',
    access: 'overview',
    query: SessionsQuery,
    responses: { 200: pageOf(Session) },
    handle: async ({ query, agent }) => json(await agent.read.sessions(query, query.status)),
  }),
  route('GET', '/sessions/:id', {
    id: 'getSession',
    summary: 'Get a session',
    access: 'read',
    responses: { 200: Session },
    handle: async ({ params, agent }) => json(await agent.read.session(params.id)),
  }),
  route('PATCH', '/sessions/:id', {
    id: 'updateSession',
    summary: "Change a session's settings; null clears one",
    access: 'operator',
    body: UpdateSession,
    clearsOnNull: true,
    responses: { 200: Session },
    handle: async ({ body, agent, send }) => json(await agent.read.session(await send({ type: 'update', ...body }))),
  }),
  route('DELETE', '/sessions/:id', {
    id: 'deleteSession',
    summary: 'Interrupt a session and delete it, with the workspace that the server made for it',
    access: 'operator',
    responses: { 204: 'none' },
    handle: ({ params, agent }) => agent.owner.delete(params.id).then(noContent),
  }),
  route('GET', '/sessions/:id/messages', {
    id: 'listMessages',
    summary: 'List the stored history, compacted or not',
    access: 'read',
    query: ListQuery,
    responses: { 200: MessagePage },
    handle: async ({ params, query, agent }) => json(await agent.read.messages(params.id, query)),
  }),
  route('POST', '/sessions/:id/messages', {
    id: 'injectMessage',
    summary: 'Append a user message without starting a turn',
    access: 'operator',
    body: Input,
    responses: { 201: Message },
    refusals: ['session_busy'],
    async handle({ params, body, agent, send }) {
      const position = await send({ type: 'inject', ...body });
      return json(await agent.read.message(params.id, Number(position)), 201);
    },
  }),
  route('POST', '/sessions/:id/fork', {
    id: 'forkSession',
    summary: 'Make a new session with the history and persisted steers through an ended turn',
    access: 'operator',
    body: ForkSession,
    responses: { 201: Session },
    refusals: ['session_busy'],
    async handle({ params, body, agent, once }) {
      const { id } = await once((key) => agent.fork(params.id, body, key));
      return json(await agent.read.session(id), 201);
    },
  }),
];
