// Steers a turn with the types that openapi-typescript made, and prints what came of it. It is compiled strictly.
import createClient from 'openapi-fetch';
import type { components, paths } from './api.js';

type Schemas = components['schemas'];

function dataOf<Data>({ data, error }: { data?: Data; error?: Schemas['Problem'] }): NonNullable<Data> {
  if (!data) throw new Error(error?.detail);
  return data;
}

async function* eventsOf(stream: ReadableStream): AsyncGenerator<Schemas['Event']> {
  let unfinished = '';
  for await (const text of stream.pipeThrough(new TextDecoderStream())) {
    const lines = (unfinished + text).split('\n');
    unfinished = lines.pop() ?? '';
    for (const line of lines) if (line) yield JSON.parse(line);
  }
}

export async function steer(baseUrl: string, token: string): Promise<void> {
  const { GET, POST } = createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${token}` } });
  const path = { id: dataOf(await POST('/sessions', { body: { effort: 'low', title: null } })).id };
  const started = dataOf(await POST('/sessions/{id}/turns', { params: { path }, body: { text: 'Count to forty.' } }));
  const stream = await GET('/sessions/{id}/events', {
    params: { path, query: { format: 'ndjson' } },
    parseAs: 'stream',
  });
  const outputs: (string | null)[] = [];
  let steer_id = '';
  for await (const event of eventsOf(dataOf(stream))) {
    if (event.type === 'text.delta' && event.text.includes('two')) {
      const body = { text: 'Name a fruit instead.', intent: 'instruction', expected_turn_id: started.id } as const;
      steer_id = dataOf(await POST('/sessions/{id}/steer', { params: { path }, body })).id;
    }
    if (event.type !== 'turn.ended') continue;
    outputs.push(event.turn.output);
    break;
  }

  const blocks = dataOf(await GET('/sessions/{id}/messages', { params: { path } })).data.at(-1)?.content;
  const waited = await POST('/sessions/{id}/turns', {
    params: { path, query: { wait: true } },
    body: { text: 'More.' },
  });
  outputs.push(dataOf(waited).output);
  const receipt = dataOf(await GET('/sessions/{id}/steers/{steer_id}', { params: { path: { ...path, steer_id } } }));
  const stored = blocks?.map((block) => (block.type === 'text' ? block.text : '')).join('');
  console.log(JSON.stringify({ steer: receipt.status, outputs, stored }));
}
