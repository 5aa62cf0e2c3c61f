import { expect, it } from 'vitest';
import { ASK } from '../agent/tasks/family.ts';
import { newCaller, startCollector } from '../traces/spans.ts';
import { Cluster } from './cluster.ts';

it("keeps a forwarded turn one span under its caller's, though another node ends it", async () => {
  const { variables, spans } = await startCollector();
  const { owner, other, session, via, model } = await (await Cluster.create(variables)).pair({ client_tools: [ASK] });
  const { finish } = await session.busy();
  const caller = newCaller();
  model.script({ text: 'Done.' }, { tools: [{ name: 'ask', input: {} }] });
  const { body: turn } = await via.post('/turns', { text: 'next' }, caller);
  await finish();
  const { waiting_for } = await via.wait(turn);
  await owner.stop();
  await via.ok('POST', `/tool_calls/${waiting_for[0].call_id}/result`, { text: 'yes' });
  await via.ended(turn);
  await other.stop();

  const traced = spans().filter(({ traceId }) => traceId === caller.traceId);
  const [root] = traced.filter(({ name }) => name === 'invoke_agent');
  const parents = traced.map(({ parentSpanId }) => parentSpanId);
  expect(parents).toEqual([root.spanId, root.spanId, root.spanId, caller.spanId]);
});
