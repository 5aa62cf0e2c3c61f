import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { ASK } from '../agent/tasks/family.ts';
import { prepare, startProcess } from '../support/harness.ts';
import { canary } from '../support/tools.ts';
import { newCaller, startCollector } from './spans.ts';

it('sends its spans at shutdown, with no words and no command line, whatever the environment says', async () => {
  const { receiver, variables, resources, spans } = await startCollector();
  const app = await startProcess({
    ...variables,
    OTEL_BSP_SCHEDULE_DELAY: '3600000',
    OTEL_SERVICE_NAME: 'agents',
    OTEL_NODE_RESOURCE_DETECTORS: 'all',
    ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE: 'content',
  });
  const words = canary('private');
  await (await app.session()).run(words);
  expect(await app.stop()).toBe(0);
  expect(spans().map(({ name }) => name)).toEqual(['chat claude-opus-5-6', 'invoke_agent']);
  expect(resources()[0].resource.attributes).toContainEqual({ key: 'service.name', value: { stringValue: 'agents' } });
  expect(receiver.posts.map(({ path }) => path)).toEqual(['/v1/traces']);
  expect(receiver.posts[0].body).not.toMatch(new RegExp(`${words}|process\\.command`));
});

it('gives the spans from before a kill -9 their parent, once the turn ends', async () => {
  const { receiver, variables, spans } = await startCollector();
  const app = await startProcess({ ...variables, OTEL_BSP_SCHEDULE_DELAY: '1', MIDTURN_ON_RESTART: 'resume' });
  const [session, caller] = [await app.session({ client_tools: [ASK] }), newCaller()];
  app.model.script({ tools: [{ name: 'ask', input: {} }] });
  const { body: turn } = await session.post('/turns?wait=true', { text: 'go' }, caller);
  await receiver.post(1);
  await app.crash();
  await session.ok('POST', `/tool_calls/${turn.waiting_for[0].call_id}/result`, { text: 'yes' });
  await session.ended(turn);
  await app.stop();
  const [root] = spans().filter(({ name }) => name === 'invoke_agent');
  const parents = spans().map(({ parentSpanId }) => parentSpanId);
  expect(parents).toEqual([root.spanId, root.spanId, root.spanId, caller.spanId]);
});

it('logs a collector that refuses its spans, and still stops cleanly', async () => {
  const { receiver, variables } = await startCollector();
  receiver.answer = (response) => response.writeHead(401).end();
  const app = await startProcess(variables);
  await (await app.session()).run();
  expect(await app.stop()).toBe(0);
  expect(app.log).toMatch(/"code":401,"msg":"could not export spans"/);
});

it('loads no SDK unless the environment names a destination', async () => {
  const app = await prepare();
  const probe = path.join(app.dir, 'probe.cjs');
  const report =
    "console.log('SDK loaded:', Object.keys(require.cache).some((file) => /opentelemetry.sdk/.test(file)))";
  fs.writeFileSync(probe, `process.on('SIGTERM', () => ${report});`);
  await app.spawn({ NODE_OPTIONS: `--require ${probe}`, OTEL_SERVICE_NAME: 'agents' });
  await app.restart((await startCollector()).variables);
  await app.stop();
  expect(app.log.match(/SDK loaded: \w+/g)).toEqual(['SDK loaded: false', 'SDK loaded: true']);
});
