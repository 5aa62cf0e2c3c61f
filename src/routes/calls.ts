import { type Answer, answerCall } from '../agent/calls/waiting.ts';
import { admitBlocks } from '../agent/input.ts';
import { Approval, CallResult, ToolCall } from '../protocol/tools.ts';
import { type Call, json, route } from './route.ts';

async function answer(
  { params, sessions, records, once }: Call<'id' | 'call_id'>,
  make: () => Promise<Answer>,
): Promise<Response> {
  await once(async () => {
    const given = await make();
    const session = await sessions.open(params.id);
    await answerCall(session, params.call_id, given);
    return [session, params.call_id];
  });
  return json(await records.call(params.id, params.call_id));
}

export const callRoutes = [
  route({
    method: 'POST',
    path: '/sessions/:id/tool_calls/:call_id/approval',
    id: 'answerApproval',
    summary: 'Approve or deny a waiting call',
    access: 'approve',
    body: Approval,
    responses: { 200: ToolCall },
    refusals: ['tool_call_not_waiting'],
    handle: (call) => answer(call, async () => ({ for: 'approval', ...call.body })),
  }),
  route({
    method: 'POST',
    path: '/sessions/:id/tool_calls/:call_id/result',
    id: 'postResult',
    summary: "Give a client tool's result",
    access: 'approve',
    body: CallResult,
    responses: { 200: ToolCall },
    refusals: ['tool_call_not_waiting'],
    handle: (call) =>
      answer(call, async () => ({
        for: 'result',
        content: await admitBlocks(call.body),
        is_error: call.body.is_error,
      })),
  }),
];
