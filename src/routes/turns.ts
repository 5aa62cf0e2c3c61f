import { endTurn } from '../agent/ending.ts';
import { Cursor } from '../agent/events/cursor.ts';
import { admitInput, refuseIfTooLong } from '../agent/input.ts';
import { usablePart } from '../agent/prompt/context.ts';
import type { LiveTurn } from '../agent/turn.ts';
import { NoFields } from '../protocol/content.ts';
import { notFound, Refusal } from '../protocol/errors.ts';
import { ListQuery, pageOf, TurnQuery, WaitQuery } from '../protocol/queries.ts';
import { isBlank } from '../protocol/text.ts';
import { Interrupt, StartTurn, Turn, TurnTarget } from '../protocol/turns.ts';
import { senderOf } from './auth.ts';
import { lastEventId } from './events.ts';
import { type Call, json, route } from './route.ts';
import { stream } from './stream.ts';
import { waitIfAsked } from './wait.ts';

const unlessBlank = (text: string | undefined) => (text === undefined || isBlank(text) ? undefined : text);

function startTurn({
  params,
  body,
  bearer,
  runtime,
  sessions,
  records,
  once,
}: Call<'id', unknown, StartTurn>): Promise<string> {
  if (bearer !== 'operator' && body.ephemeral_system_prompt !== undefined) {
    throw new Refusal('forbidden', "ephemeral_system_prompt needs the operator's token. Use context instead.");
  }
  return once(async () => {
    const context = unlessBlank(body.context);
    const additions = { context: context && usablePart(context), system: unlessBlank(body.ephemeral_system_prompt) };
    const content = await admitInput(body);
    await refuseIfTooLong(runtime, (await records.settings(params.id)).model, content, [additions.system ?? '']);
    const session = await sessions.open(params.id);
    if (body.if_busy === 'reject') session.refuseIfBusy();
    const { client_id, platform } = body;
    const turn = session.queue.submit({
      kind: 'regular',
      content,
      additions,
      client_id,
      platform,
      sender_id: senderOf(bearer, body.sender_id),
    });
    return [session, turn.row.id];
  });
}

async function answerWithTurn(call: Call<'id', WaitQuery>, turnId: string, status = 200): Promise<Response> {
  const { params, query, records } = call;
  await waitIfAsked(call, (signal) => records.turnSettled(params.id, turnId, signal));
  return json(await records.turn(params.id, turnId), query.wait ? 200 : status);
}

async function followTurn({ params, incoming, sessions, runtime }: Call<'id'>, turnId: string): Promise<Cursor> {
  const session = await sessions.open(params.id);
  const row =
    session.queue.find(turnId)?.row ?? (await runtime.store.read.turn(params.id, turnId)) ?? notFound('turn', turnId);
  // Only a repeated request can have seen some of this turn already.
  const seen = incoming.headers['idempotency-key'] && lastEventId(incoming);
  const cursor = seen ? await Cursor.after(session, seen) : new Cursor(session, row.after_event);
  cursor.turnId = turnId;
  return cursor;
}

async function actOnActiveTurn(
  { params, body, sessions, records, once }: Call<'id', unknown, TurnTarget>,
  act: (turn: LiveTurn) => void,
): Promise<Response> {
  const turnId = await once(async () => {
    const session = await sessions.open(params.id);
    const turn = session.activeTurn(body.expected_turn_id);
    act(turn);
    return [session, turn.row.id];
  });
  return json(await records.turn(params.id, turnId));
}

const pauseRoute = (verb: 'pause' | 'resume', summary: string) =>
  route({
    method: 'POST',
    path: `/sessions/:id/${verb}`,
    id: `${verb}Turn`,
    summary,
    access: 'steer',
    body: TurnTarget,
    responses: { 200: Turn },
    refusals: ['no_active_turn', 'turn_mismatch'],
    handle: (call) => actOnActiveTurn(call, (turn) => turn.setPaused(verb === 'pause')),
  });

export const turnRoutes = [
  route({
    method: 'POST',
    path: '/sessions/:id/turns',
    id: 'startTurn',
    summary: 'Start a turn, or queue it',
    access: 'turns',
    query: TurnQuery,
    body: StartTurn,
    takesText: true,
    responses: { 200: [Turn, 'events'], 202: Turn },
    refusals: ['session_busy', 'too_many_pending'],
    async handle(call) {
      const { query, incoming } = call;
      const turnId = await startTurn(call);
      const streams =
        query.stream ?? (query.format !== undefined || incoming.headers.accept?.includes('text/event-stream'));
      return streams ? stream(call, await followTurn(call, turnId)) : answerWithTurn(call, turnId, 202);
    },
  }),
  route({
    method: 'GET',
    path: '/sessions/:id/turns',
    id: 'listTurns',
    summary: 'List turns',
    access: 'read',
    query: ListQuery,
    responses: { 200: pageOf(Turn) },
    handle: async ({ params, query, records }) => json(await records.turns(params.id, query)),
  }),
  route({
    method: 'GET',
    path: '/sessions/:id/turns/:turn_id',
    id: 'getTurn',
    summary: 'Get a turn, or wait for it',
    access: 'read',
    query: WaitQuery,
    responses: { 200: Turn },
    handle: (call) => answerWithTurn(call, call.params.turn_id),
  }),
  route({
    method: 'DELETE',
    path: '/sessions/:id/turns/:turn_id',
    id: 'cancelTurn',
    summary: 'Cancel a queued turn',
    access: 'turns',
    responses: { 200: Turn },
    refusals: ['turn_not_queued'],
    async handle({ params, sessions, records }) {
      const { queue, journal } = await sessions.open(params.id);
      const queued = queue.waiting.find(({ row }) => row.id === params.turn_id);
      if (queued) endTurn(queued, { status: 'cancelled', reason: 'user' });
      await journal.committed();
      const turn = await records.turn(params.id, params.turn_id);
      if (queued) return json(turn);
      throw new Refusal(
        'turn_not_queued',
        `The turn is ${turn.status}. Only a queued one can be cancelled; interrupt an active one.`,
      );
    },
  }),
  route({
    method: 'POST',
    path: '/sessions/:id/interrupt',
    id: 'interruptTurn',
    summary: 'End the active turn now, killing its tools',
    access: 'steer',
    body: Interrupt,
    responses: { 200: Turn },
    refusals: ['no_active_turn', 'turn_mismatch'],
    handle: (call) =>
      actOnActiveTurn(call, (turn) => {
        if (call.body.clear_queue) turn.session.queue.clear();
        endTurn(turn, { status: 'interrupted', reason: 'user' });
      }),
  }),
  pauseRoute('pause', 'Let what is in flight finish, and start no tool or model call'),
  pauseRoute('resume', 'Resume a paused turn'),
  route({
    method: 'POST',
    path: '/sessions/:id/compact',
    id: 'compactSession',
    summary: 'Queue a turn that summarises the history',
    access: 'operator',
    query: WaitQuery,
    body: NoFields,
    responses: { 200: Turn, 202: Turn },
    refusals: ['too_many_pending'],
    async handle(call) {
      const { params, sessions, once } = call;
      const turnId = await once(async () => {
        const session = await sessions.open(params.id);
        return [session, session.queue.submit({ kind: 'compaction' }).row.id];
      });
      return answerWithTurn(call, turnId, 202);
    },
  }),
];
