// The routes of the AI SDK's `useChat`. Each handler is loaded when it is first called.
import { ChatRequest, UiMessage } from '../../protocol/chat.ts';
import { ListQuery, pageOf } from '../../protocol/queries.ts';
import { route } from '../route.ts';

/** The session is not in the path, so these routes check the token against it themselves. */
const access = 'any';

export const chatRoutes = [
  route('POST', '/chat', {
    id: 'sendChat',
    summary: 'Start a turn, steer the active one or answer its calls, and stream the reply',
    access,
    body: ChatRequest,
    responses: { 200: 'chunks' },
    refusals: [
      'forbidden',
      'not_found',
      'sandbox_required',
      'budget_exhausted',
      'owner_limit',
      'too_many_pending',
      'no_active_turn',
      'turn_not_steerable',
      'no_checkpoint',
      'child_session',
      'file_conflict',
    ],
    handle: async (req) => (await import('./send.ts')).send(req),
  }),
  route('GET', '/chat/:chat/stream', {
    id: 'resumeChat',
    summary: "Stream the active turn's messages from their start, if a turn is active",
    access,
    responses: { 200: 'chunks', 204: 'none' },
    handle: async (req) => (await import('./reply.ts')).resume(req),
  }),
  route('GET', '/chat/:chat/messages', {
    id: 'listChatMessages',
    summary: 'Give the latest turns as UI messages, oldest first; the cursor leads further back',
    access,
    query: ListQuery.omit({ order: true }).extend({
      limit: ListQuery.shape.limit
        .default(1000)
        .describe('How many stored messages to go back by, and then to the start of that turn'),
    }),
    responses: { 200: pageOf(UiMessage) },
    handle: async (req) => (await import('./history.ts')).history(req),
  }),
];
