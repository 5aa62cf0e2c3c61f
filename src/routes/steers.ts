import { admitSteerInput, refuseIfTooLong } from '../agent/input.ts';
import { refuseIfTooMuchIsPersisted } from '../agent/steer/room.ts';
import { editSteer, forgetSteer, retractSteer, sendSteer } from '../agent/steer/steering.ts';
import { Input, type InputBlock, NoFields } from '../protocol/content.ts';
import { ListQuery, pageOf, WaitQuery } from '../protocol/queries.ts';
import { SendSteer, Steer } from '../protocol/steers.ts';
import { senderOf } from './auth.ts';
import { type Call, json, route } from './route.ts';
import { waitIfAsked } from './wait.ts';

/** Checks the words of a new steer, or of the one that is being edited. */
async function admit(call: Call<'id', unknown, SendSteer>, editedId?: string): Promise<InputBlock[]> {
  const { params, body, runtime, sessions, records } = call;
  const content = await admitSteerInput(runtime, body);
  const owner = await records.settings(params.id);
  await refuseIfTooLong(runtime, owner.model, content);
  const persist = editedId ? (await records.steer(owner.id, editedId)).persist : (body.persist ?? owner.persist_steers);
  if (persist) await refuseIfTooMuchIsPersisted(sessions, owner, content, editedId);
  return content;
}

async function answerWithSteer(call: Call<'id', WaitQuery>, steerId: string, status = 200): Promise<Response> {
  const { params, query, records } = call;
  await waitIfAsked(call, (signal) => records.steerSettled(params.id, steerId, signal));
  return json(await records.steer(params.id, steerId), query.wait ? 200 : status);
}

export const steerRoutes = [
  route({
    method: 'POST',
    path: '/sessions/:id/steer',
    id: 'sendSteer',
    summary: 'Send words that the model reads at its next step',
    access: 'steer',
    query: WaitQuery,
    body: SendSteer,
    takesText: true,
    responses: { 200: Steer, 202: Steer },
    refusals: ['no_active_turn', 'turn_mismatch', 'turn_not_steerable', 'too_many_pending'],
    async handle(call) {
      const { params, body, bearer, sessions, once } = call;
      const steerId = await once(async () => {
        const content = await admit(call);
        const session = await sessions.open(params.id);
        return [session, sendSteer(session, { ...body, content, sender_id: senderOf(bearer) }).id];
      });
      return answerWithSteer(call, steerId, 202);
    },
  }),
  route({
    method: 'GET',
    path: '/sessions/:id/steers',
    id: 'listSteers',
    summary: "List steers' receipts",
    access: 'read',
    query: ListQuery,
    responses: { 200: pageOf(Steer) },
    handle: async ({ params, query, records }) => json(await records.steers(params.id, query)),
  }),
  route({
    method: 'GET',
    path: '/sessions/:id/steers/:steer_id',
    id: 'getSteer',
    summary: "Get a steer's receipt, or wait for it to settle",
    access: 'read',
    query: WaitQuery,
    responses: { 200: Steer },
    handle: (call) => answerWithSteer(call, call.params.steer_id),
  }),
  route({
    method: 'PATCH',
    path: '/sessions/:id/steers/:steer_id',
    id: 'editSteer',
    summary: 'Give a pending steer new words; it keeps its place',
    access: 'steer',
    body: Input,
    takesText: true,
    responses: { 200: Steer },
    refusals: ['steer_not_pending', 'too_many_pending'],
    async handle(call) {
      const { params, sessions, records } = call;
      const content = await admit(call, params.steer_id);
      const session = await sessions.open(params.id);
      await editSteer(session, params.steer_id, content);
      await session.journal.committed();
      return json(await records.steer(params.id, params.steer_id));
    },
  }),
  route({
    method: 'DELETE',
    path: '/sessions/:id/steers/:steer_id',
    id: 'retractSteer',
    summary: 'Take a pending steer back',
    access: 'steer',
    responses: { 200: Steer },
    refusals: ['steer_not_pending'],
    async handle({ params, sessions, records }) {
      const session = await sessions.open(params.id);
      await retractSteer(session, params.steer_id);
      await session.journal.committed();
      return json(await records.steer(params.id, params.steer_id));
    },
  }),
  route({
    method: 'POST',
    path: '/sessions/:id/steers/:steer_id/forget',
    id: 'forgetSteer',
    summary: "Erase a persisted steer's words, so that later turns no longer see it",
    access: 'operator',
    body: NoFields,
    responses: { 200: Steer },
    async handle({ params, runtime, sessions, records, once }) {
      await once(async () => {
        const session = await sessions.open(params.id);
        await forgetSteer(session, params.steer_id);
        return [session, params.steer_id];
      });
      await runtime.store.scrub();
      return json(await records.steer(params.id, params.steer_id));
    },
  }),
];
