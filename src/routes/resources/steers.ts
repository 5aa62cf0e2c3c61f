import { NoFields } from '../../protocol/content.ts';
import { ListQuery, pageOf, WaitQuery } from '../../protocol/queries.ts';
import { EditSteer, SendSteer, Steer } from '../../protocol/steers.ts';
import type { Command } from '../../sessions/service.ts';
import { permit, senderOf } from '../auth.ts';
import { type ApiRequest, json, route } from '../route.ts';
import { waitIfAsked } from '../transport/wait.ts';

async function answerWithSteer(req: ApiRequest<'id', WaitQuery>, steerId: string, status = 200): Promise<Response> {
  const { params, query, sessions } = req;
  await waitIfAsked(req, (signal) => sessions.node.steerSettled(params.id, steerId, signal));
  return json(await sessions.node.steer(params.id, steerId), query.wait ? 200 : status);
}

/** A steer to an idle session makes a turn, whose log lines then carry this request's id. */
function logAccepted(req: ApiRequest<'id'>, id: string, steer: Steer | undefined): void {
  if (steer?.promoted_turn_id) req.turnRequests.add(steer.promoted_turn_id, req.requestId);
  const turn_id = steer?.promoted_turn_id ?? steer?.turn_id;
  req.log.debug({ request_id: req.requestId, session_id: req.params.id, turn_id, steer_id: id }, 'steer accepted');
}

const changeSteer = async ({ params, sessions, send }: ApiRequest<'id'>, command: Command) =>
  json(await sessions.node.steer(params.id, await send(command)));

export const steerRoutes = [
  route('POST', '/sessions/:id/steer', {
    id: 'sendSteer',
    summary: 'Send words that the model reads in the middle of its turn',
    access: 'steer',
    query: WaitQuery,
    body: SendSteer,
    takesText: true,
    responses: { 200: Steer, 202: Steer },
    refusals: [
      'no_active_turn',
      'turn_mismatch',
      'turn_not_steerable',
      'too_many_pending',
      'budget_exhausted',
      'owner_limit',
      'no_checkpoint',
      'child_session',
    ],
    async handle(req) {
      if (req.body.undo_from_step) await permit(req.sessions, req.bearer, 'files', req.params.id);
      const sender_id = senderOf(req.bearer, req.body.sender_id);
      const command = { type: 'steer', ...req.body, sender_id, caller: req.caller() } as const;
      const { id, steer } = await req.once((key) => req.sessions.node.send(req.params.id, command, key));
      logAccepted(req, id, steer);
      return steer && !req.query.wait ? json(steer, 202) : answerWithSteer(req, id, 202);
    },
  }),
  route('GET', '/sessions/:id/steers', {
    id: 'listSteers',
    summary: "List steers' receipts",
    access: 'read',
    query: ListQuery,
    responses: { 200: pageOf(Steer) },
    handle: async ({ params, query, sessions }) => json(await sessions.node.steers(params.id, query)),
  }),
  route('GET', '/sessions/:id/steers/:steer_id', {
    id: 'getSteer',
    summary: "Get a steer's receipt, or wait for it to settle",
    access: 'read',
    query: WaitQuery,
    responses: { 200: Steer },
    handle: (req) => answerWithSteer(req, req.params.steer_id),
  }),
  route('PATCH', '/sessions/:id/steers/:steer_id', {
    id: 'editSteer',
    summary: 'Give a pending steer new words or a new max_wait_ms; it keeps its place',
    access: 'steer',
    body: EditSteer,
    takesText: true,
    responses: { 200: Steer },
    refusals: ['steer_not_pending', 'too_many_pending'],
    handle: (req) => changeSteer(req, { type: 'edit_steer', steer_id: req.params.steer_id, ...req.body }),
  }),
  route('DELETE', '/sessions/:id/steers/:steer_id', {
    id: 'retractSteer',
    summary: 'Take a pending steer back',
    access: 'steer',
    responses: { 200: Steer },
    refusals: ['steer_not_pending'],
    handle: (req) => changeSteer(req, { type: 'retract_steer', steer_id: req.params.steer_id }),
  }),
  route('POST', '/sessions/:id/steers/:steer_id/forget', {
    id: 'forgetSteer',
    summary: "Erase a persisted steer's words, so that later turns no longer see it",
    access: 'operator',
    body: NoFields,
    responses: { 200: Steer },
    handle: (req) => changeSteer(req, { type: 'forget_steer', steer_id: req.params.steer_id }),
  }),
];
