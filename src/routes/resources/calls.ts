import { Refusal } from '../../protocol/errors.ts';
import { CallsQuery, pageOf } from '../../protocol/queries.ts';
import { Approval, CallResult, ToolCall, ToolCallWithOutput } from '../../protocol/tools.ts';
import type { Command } from '../../sessions/service.ts';
import { senderOf } from '../auth.ts';
import { type ApiRequest, json, route } from '../route.ts';

const answer = async ({ params, sessions, send }: ApiRequest<'id'>, command: Command) =>
  json(await sessions.read.call(params.id, await send(command)));

export const callRoutes = [
  route('GET', '/sessions/:id/tool_calls', {
    id: 'listToolCalls',
    summary: 'List tool calls, each with its state',
    access: 'read',
    query: CallsQuery,
    responses: { 200: pageOf(ToolCall) },
    handle: async ({ params, query, sessions }) => json(await sessions.read.calls(params.id, query)),
  }),
  route('GET', '/sessions/:id/tool_calls/:call_id', {
    id: 'getToolCall',
    summary: 'Get a tool call, with its output so far',
    access: 'read',
    responses: { 200: ToolCallWithOutput },
    handle: async ({ params, sessions }) => json(await sessions.node.call(params.id, params.call_id)),
  }),
  route('POST', '/sessions/:id/tool_calls/:call_id/approval', {
    id: 'answerApproval',
    summary: 'Approve or deny a waiting call',
    access: 'approve',
    body: Approval,
    responses: { 200: ToolCall },
    refusals: ['tool_call_not_waiting'],
    handle(req) {
      if (req.body.remember && req.bearer !== 'operator')
        throw new Refusal('forbidden', "remember needs the operator's token. Leave it out.");
      const sender_id = senderOf(req.bearer, req.body.sender_id);
      return answer(req, { type: 'approve', call_id: req.params.call_id, ...req.body, sender_id });
    },
  }),
  route('POST', '/sessions/:id/tool_calls/:call_id/result', {
    id: 'postResult',
    summary: "Give a client tool's result, or answer a question",
    access: 'approve',
    body: CallResult,
    responses: { 200: ToolCall },
    refusals: ['tool_call_not_waiting'],
    handle: (req) => answer(req, { type: 'post_result', call_id: req.params.call_id, ...req.body }),
  }),
];
