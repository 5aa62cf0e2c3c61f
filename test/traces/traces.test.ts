import { context, propagation, SpanStatusCode, trace } from '@opentelemetry/api';
import { node, tracing } from '@opentelemetry/sdk-node';
import { expect, it, onTestFinished } from 'vitest';
import { ASK, startFamily, task } from '../agent/tasks/family.ts';
import { gate } from '../support/gate.ts';
import { start } from '../support/harness.ts';
import { OUTPUT_TOKENS } from '../support/reply.ts';
import { UnreliableStore } from '../support/store.ts';
import { canary } from '../support/tools.ts';
import { newCaller } from './spans.ts';

const MODEL_SPAN = 'chat claude-opus-5-6';

/** Registers a tracer as a host would. `named` waits until so many spans of a name have ended. */
function hostTracer(options = {}) {
  const exporter = new tracing.InMemorySpanExporter();
  new node.NodeTracerProvider({ spanProcessors: [new tracing.SimpleSpanProcessor(exporter)], ...options }).register();
  onTestFinished(() => {
    for (const api of [trace, context, propagation]) api.disable();
  });
  const all = () => exporter.getFinishedSpans();
  const named = async (name: string, count = 1) => {
    const found = () => all().filter((span) => span.name === name);
    await expect.poll(found, { timeout: 30_000 }).toHaveLength(count);
    return found();
  };
  const childrenOf = (parent) => all().filter((span) => parentOf(span) === idOf(parent));
  const text = () =>
    JSON.stringify(all().map(({ name, attributes, events, status }) => [name, attributes, events, status]));
  return { all, named, childrenOf, text };
}

const idOf = (span) => span.spanContext().spanId;
const parentOf = (span) => span.parentSpanContext?.spanId;
const namesOf = (items) => items.map(({ name }) => name);
const steersIn = ({ events }) => events.filter(({ name }) => name === 'steer').map(({ attributes }) => attributes);

it("makes a turn one span under its caller's, with its model calls, tools and steers", async () => {
  const spans = hostTracer();
  const app = await start();
  const session = await app.session();
  const [caller, steerer] = [newCaller(), newCaller()];
  app.model.script({ tools: [app.hold.call()] });
  const headers = { ...caller.headers, tracestate: 'vendor=1' };
  const { body: turn } = await session.post('/turns', { text: 'go' }, { headers });
  const run = await app.hold.started(1);
  const { body: steer } = await session.post('/steer', { text: 'more', intent: 'note' }, steerer);
  run.finish();
  await session.ended(turn);

  const [span] = await spans.named('invoke_agent');
  expect([span.spanContext().traceId, parentOf(span)]).toEqual([caller.traceId, caller.spanId]);
  expect(span.spanContext().traceState.get('vendor')).toBe('1');
  expect(span.attributes).toMatchObject({
    'gen_ai.operation.name': 'invoke_agent',
    'gen_ai.provider.name': 'anthropic',
    'gen_ai.conversation.id': session.id,
    'gen_ai.usage.output_tokens': 2 * OUTPUT_TOKENS,
    'midturn.turn.id': turn.id,
    'midturn.turn.status': 'completed',
  });
  expect(steersIn(span)).toMatchObject([{ 'midturn.steer.id': steer.id, 'midturn.steer.status': 'delivered' }]);
  expect(span.links).toMatchObject([{ context: { spanId: steerer.spanId } }]);
  const [first, call, second] = spans.childrenOf(span);
  expect(namesOf(spans.all())).toEqual([MODEL_SPAN, 'execute_tool hold', MODEL_SPAN, 'invoke_agent']);
  expect(call.attributes).toMatchObject({ 'gen_ai.tool.call.id': 'toolu_1_1', 'midturn.outcome': 'ok' });
  const input = ({ attributes }) => attributes['gen_ai.usage.input_tokens'];
  expect(input(first)).toBeGreaterThan(0);
  expect(input(first) + input(second)).toBe(input(span));
});

it('links a steer that answers a question, and so is never pending, to its sender', async () => {
  const [spans, app, steerer] = [hostTracer(), await start(), newCaller()];
  const session = await app.session({ questions: true });
  app.model.script({ tools: [{ name: 'ask_user', input: { question: 'Which?' } }] });
  await session.run();
  await session.post('/steer', { text: 'That one' }, steerer);
  const [span] = await spans.named('invoke_agent');
  expect(span.links).toMatchObject([{ context: { spanId: steerer.spanId } }]);
});

it("runs a host's tool inside its span", async () => {
  const spans = hostTracer();
  const run = () => {
    trace.getTracer('host').startSpan('query').end();
    return 'found';
  };
  const app = await start({ tools: [{ name: 'find', description: 'Finds', input_schema: { type: 'object' }, run }] });
  app.model.script({ tools: [{ name: 'find', input: {} }] });
  await (await app.session()).run();
  expect(namesOf(spans.childrenOf((await spans.named('execute_tool find'))[0]))).toEqual(['query']);
});

it('puts a queued turn, a cancelled one and a promoted steer each under its own caller', async () => {
  const spans = hostTracer();
  const app = await start();
  const session = await app.session();
  const [queued, cancelled, idle, late] = [newCaller(), newCaller(), newCaller(), newCaller()];
  const failure = gate();
  app.model.script({ status: 401, before: failure });
  await session.post('/steer', { text: 'first' }, idle);
  await app.model.request(1);
  await session.post('/turns', { text: 'next' }, queued);
  await session.ok('DELETE', `/turns/${(await session.post('/turns', { text: 'never' }, cancelled)).body.id}`);
  await session.post('/steer', { text: 'too late', intent: 'note' }, late);
  failure.open();

  const turns = await spans.named('invoke_agent', 4);
  expect(turns.map(parentOf)).toEqual([cancelled, idle, late, queued].map(({ spanId }) => spanId));
  expect(turns.map((turn) => spans.childrenOf(turn).length)).toEqual([0, 1, 1, 1]);
  expect(steersIn(turns[1]).map((steer) => steer['midturn.steer.status'])).toEqual(['promoted', 'promoted']);
});

it('makes no span, in a child either, for a caller whose trace is not sampled', async () => {
  const spans = hostTracer();
  const family = await startFamily();
  family.script('go', { tools: [task('A')] });
  await family.root.post('/turns?wait=true', { text: 'go' }, newCaller('00'));
  await family.root.run();
  await spans.named('invoke_agent');
  expect(family.requests('A')).toHaveLength(1);
  expect(namesOf(spans.all())).toEqual([MODEL_SPAN, 'invoke_agent']);
});

it('keeps the span of a call that a steer has moved open until its job ends', async () => {
  const spans = hostTracer();
  const session = await (await start()).session();
  const { finish } = await session.busy();
  await session.settled(await session.note('meanwhile', { max_wait_ms: 0 }));
  await spans.named(MODEL_SPAN, 2);
  await spans.named('execute_tool hold', 0);
  await finish();
  const [call] = await spans.named('execute_tool hold');
  expect([namesOf(call.events), call.attributes['midturn.outcome']]).toEqual([['tool.started', 'job.started'], 'ok']);
});

const INTERRUPTIONS = {
  nothing: () => undefined,
  'a spell out of memory': (app) => expect.poll(() => app.gauge('live_sessions'), { timeout: 30_000 }).toBe(0),
  'a restart': (app) => app.restart(),
};

it.each(Object.keys(INTERRUPTIONS))("keeps a child's turn under its call of task, through %s", async (name) => {
  const spans = hostTracer();
  const family = await startFamily({ on_restart: 'resume' }, { idleEvictMs: 50 });
  const { turn, call } = await family.waiting();
  await INTERRUPTIONS[name](family.app);
  await family.answer(call);
  await family.root.ended(turn);

  await spans.named('invoke_agent', 2);
  const treeOf = (span) => ({ [span.name]: spans.childrenOf(span).map(treeOf) });
  const chat = { [MODEL_SPAN]: [] };
  const child = { invoke_agent: [chat, { 'execute_tool ask': [] }, chat] };
  const roots = spans.all().filter((span) => !parentOf(span));
  expect(roots.map(treeOf)).toEqual([{ invoke_agent: [chat, { 'execute_tool task': [child] }, chat] }]);
  expect(spans.all()).toHaveLength(8);
  expect(new Set(spans.all().map((span) => span.spanContext().traceId)).size).toBe(1);
});

it('gives a turn that resumes its first start and its earlier steers', async () => {
  const spans = hostTracer();
  const app = await start({ onRestart: 'resume' });
  const session = await app.session({ client_tools: [ASK] });
  const { turn, finish } = await session.busy();
  app.model.script({ tools: [{ name: 'ask', input: {} }] });
  const steer = await session.note('more', { persist: true });
  const { waiting_for } = await finish();
  await app.restart();
  await session.ok('POST', `/tool_calls/${waiting_for[0].call_id}/result`, { text: 'yes' });
  const [span] = await spans.named('invoke_agent');
  expect(span.startTime[0] * 1000 + span.startTime[1] / 1e6).toBe(Date.parse(turn.created_at));
  expect(steersIn(span)).toMatchObject([{ 'midturn.steer.id': steer.id }]);
});

it('keeps a resumed turn in its trace when the sampler would leave out a new one', async () => {
  let roots = 0;
  const shouldSample = () => ({ decision: roots++ ? 0 : tracing.SamplingDecision.RECORD_AND_SAMPLED });
  const spans = hostTracer({ sampler: new tracing.ParentBasedSampler({ root: { shouldSample } }) });
  const family = await startFamily({ on_restart: 'resume' });
  const { call } = await family.waiting();
  await family.app.restart();
  await family.answer(call);
  await spans.named('invoke_agent', 2);
  expect(new Set(spans.all().map((span) => span.spanContext().traceId)).size).toBe(1);
});

it("ends a turn's span once, though the first commit of its end fails", async () => {
  const spans = hostTracer();
  const store = new UnreliableStore();
  let ends = 0;
  store.beforeCommit = (changes) => {
    if (changes.some(({ row }) => row?.type === 'turn.ended') && ++ends === 1) throw new Error('The disk is full.');
  };
  await (await (await start({ wrapStore: store.wrap })).session()).run();
  const [span] = await spans.named('invoke_agent');
  expect([ends, span.attributes['error.type']]).toEqual([2, 'storage_failed']);
});

it('has no words in any span, not even those that errors and made-up tools repeat', async () => {
  const spans = hostTracer();
  const app = await start();
  const words = canary('private');
  const session = await app.session({ title: words, instructions: words, owner: words, metadata: { words } });
  const others = [{ name: words, input: { words } }];
  const fields = { context: words, client_id: words, sender_id: words };
  const { turn, run } = await session.busy({ others, prompt: words, fields });
  app.model.script({ text: words, cut: 'error' }, { status: 401, message: words, code: `bad ${words}` });
  await session.note(words, { persist: true });
  run.fail(new Error(words));
  await session.ended(turn);

  await spans.named('invoke_agent');
  const failed = spans.all().filter(({ status }) => status.code === SpanStatusCode.ERROR);
  expect(namesOf(failed).sort()).toEqual([
    MODEL_SPAN,
    MODEL_SPAN,
    'execute_tool _OTHER',
    'execute_tool hold',
    'invoke_agent',
  ]);
  expect(spans.text()).not.toContain(words);
});
