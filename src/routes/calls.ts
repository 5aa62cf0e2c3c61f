import type { Command } from '../agent/agent.ts';
import { Approval, CallResult, ToolCall } from '../protocol/tools.ts';
import { type Call, json, route } from './route.ts';

const answer = async ({ params, agent, send }: Call<'id'>, command: Command) =>
  json(await agent.read.call(params.id, await send(command)));

export const callRoutes = [
  route('POST', '/sessions/:id/tool_calls/:call_id/approval', {
    id: 'answerApproval',
    summary: 'Approve or deny a waiting call',
    access: 'approve',
    body: Approval,
    responses: { 200: ToolCall },
    refusals: ['tool_call_not_waiting'],
    handle: (call) => answer(call, { type: 'approve', call_id: call.params.call_id, ...call.body }),
  }),
  route('POST', '/sessions/:id/tool_calls/:call_id/result', {
    id: 'postResult',
    summary: "Give a client tool's result",
    access: 'approve',
    body: CallResult,
    responses: { 200: ToolCall },
    refusals: ['tool_call_not_waiting'],
    handle: (call) => answer(call, { type: 'post_result', call_id: call.params.call_id, ...call.body }),
  }),
];
