import type { Context } from 'hono';
import { EventsQuery, FeedQuery } from '../../protocol/queries.ts';
import { ownerOf } from '../auth.ts';
import { route } from '../route.ts';
import { stream } from '../transport/stream.ts';

export const lastEventId = ({ req }: Context): string => req.header('last-event-id') ?? '';

export const eventRoutes = [
  route('GET', '/sessions/:id/events', {
    id: 'followSession',
    summary: "Replay a session's events, then follow them",
    access: 'read',
    query: EventsQuery,
    takesUrlToken: true,
    responses: { 200: 'events' },
    async handle(req) {
      const { params, query, context, sessions } = req;
      return stream(req, await sessions.node.follow(params.id, { after: lastEventId(context) || query.after }));
    },
  }),
  route('GET', '/events', {
    id: 'followServer',
    summary: "Follow every session's session, turn, steer, job and tool.waiting events, live",
    access: 'overview',
    query: FeedQuery,
    takesUrlToken: true,
    responses: { 200: 'events' },
    handle: (req) => stream(req, req.sessions.read.serverEvents(ownerOf(req.bearer))),
  }),
];
