import { NoFields } from '../../protocol/content.ts';
import { Refusal } from '../../protocol/errors.ts';
import { ListQuery, pageOf, TurnQuery, WaitQuery } from '../../protocol/queries.ts';
import { Interrupt, StartTurn, Turn, TurnTarget } from '../../protocol/turns.ts';
import type { Changed, Command } from '../../sessions/service.ts';
import { senderOf } from '../auth.ts';
import { type ApiRequest, json, route } from '../route.ts';
import { asksForStream, stream } from '../transport/stream.ts';
import { waitIfAsked } from '../transport/wait.ts';
import { lastEventId } from './events.ts';

async function answerWithTurn(req: ApiRequest<'id', WaitQuery>, turnId: string, status = 200): Promise<Response> {
  const { params, query, sessions } = req;
  await waitIfAsked(req, (signal) => sessions.node.turnEndedOrWaiting(params.id, turnId, signal));
  return json(await sessions.read.turn(params.id, turnId), query.wait ? 200 : status);
}

/** The log line leads from the request to its turn even if another node, or a later process, runs that. */
async function addTurn(req: ApiRequest<'id'>, command: Command & { type: 'start_turn' | 'compact' }): Promise<Changed> {
  const added = await req.once((key) =>
    req.sessions.node.send(req.params.id, { ...command, caller: req.caller() }, key),
  );
  req.turnRequests.add(added.id, req.requestId);
  req.log.debug({ request_id: req.requestId, session_id: req.params.id, turn_id: added.id }, 'turn accepted');
  return added;
}

const changeTurn = async ({ params, sessions, send }: ApiRequest<'id'>, command: Command) =>
  json(await sessions.read.turn(params.id, await send(command)));

const pauseRoute = (verb: 'pause' | 'resume', summary: string) =>
  route('POST', `/sessions/:id/${verb}`, {
    id: `${verb}Turn`,
    summary,
    access: 'steer',
    body: TurnTarget,
    responses: { 200: Turn },
    refusals: ['no_active_turn', 'turn_mismatch'],
    handle: (req) => changeTurn(req, { type: verb, ...req.body }),
  });

export const turnRoutes = [
  route('POST', '/sessions/:id/turns', {
    id: 'startTurn',
    summary: 'Start a turn, or queue it',
    access: 'turns',
    query: TurnQuery,
    body: StartTurn,
    takesText: true,
    responses: { 200: [Turn, 'events'], 202: Turn },
    refusals: ['session_busy', 'too_many_pending', 'budget_exhausted', 'owner_limit', 'child_session'],
    async handle(req) {
      const { params, query, body, bearer, context, sessions } = req;
      if (bearer !== 'operator' && body.ephemeral_system_prompt !== undefined)
        throw new Refusal('forbidden', "ephemeral_system_prompt needs the operator's token. Use context instead.");
      const sender_id = senderOf(bearer, body.sender_id);
      const { id: turnId, turn } = await addTurn(req, { type: 'start_turn', ...body, sender_id });
      if (!asksForStream(query, context))
        return turn && !query.wait ? json(turn, 202) : answerWithTurn(req, turnId, 202);
      // Only a repeated request can have seen some of this turn already.
      const seen = context.req.header('idempotency-key') && lastEventId(context);
      return stream(req, await sessions.node.follow(params.id, { turnId, after: seen || undefined }));
    },
  }),
  route('GET', '/sessions/:id/turns', {
    id: 'listTurns',
    summary: 'List turns',
    access: 'read',
    query: ListQuery,
    responses: { 200: pageOf(Turn) },
    handle: async ({ params, query, sessions }) => json(await sessions.read.turns(params.id, query)),
  }),
  route('GET', '/sessions/:id/turns/:turn_id', {
    id: 'getTurn',
    summary: 'Get a turn, or wait for it',
    access: 'read',
    query: WaitQuery,
    responses: { 200: Turn },
    handle: (req) => answerWithTurn(req, req.params.turn_id),
  }),
  route('DELETE', '/sessions/:id/turns/:turn_id', {
    id: 'cancelTurn',
    summary: 'Cancel a queued turn',
    access: 'turns',
    responses: { 200: Turn },
    refusals: ['turn_not_queued'],
    handle: (req) => changeTurn(req, { type: 'cancel_turn', turn_id: req.params.turn_id }),
  }),
  route('POST', '/sessions/:id/interrupt', {
    id: 'interruptTurn',
    summary: 'End the active turn now, killing its tools',
    access: 'steer',
    body: Interrupt,
    responses: { 200: Turn },
    refusals: ['no_active_turn', 'turn_mismatch'],
    handle: (req) => changeTurn(req, { type: 'interrupt', ...req.body }),
  }),
  pauseRoute('pause', 'Let what is in flight finish, and start no tool or model call'),
  pauseRoute('resume', 'Resume a paused turn'),
  route('POST', '/sessions/:id/compact', {
    id: 'compactSession',
    summary: 'Queue a turn that summarises the history',
    access: 'operator',
    query: WaitQuery,
    body: NoFields,
    responses: { 200: Turn, 202: Turn },
    refusals: ['too_many_pending', 'budget_exhausted', 'owner_limit', 'child_session'],
    handle: async (req) => answerWithTurn(req, (await addTurn(req, { type: 'compact' })).id, 202),
  }),
];
