// `.ci/check-package` gives this to tsc, beside the installed package. It is never run.
import type { Midturn, StartTurn } from 'midturn/client';

export { createServer, definePlugin, defineTool } from 'midturn';

export async function typedOutput(client: Midturn, plain: StartTurn): Promise<(number | undefined)[]> {
  const { id } = await client.startTurn('ses', {
    text: 'Total?',
    output_schema: { type: 'object', properties: { cents: { type: 'integer' } }, required: ['cents'] },
  });
  const { output_json } = await client.waitForTurn('ses', id);
  // @ts-expect-error It is a number.
  output_json?.cents.trim();
  // @ts-expect-error With no schema to read, it is unknown.
  const counts: (number | undefined)[] = [(await client.startTurn('ses', plain)).output_json];
  for await (const event of client.streamTurn('ses', { text: 'Count', output_schema: { type: 'integer' } }))
    if (event.type === 'turn.ended') counts.push(event.turn.output_json ?? undefined);
  return [...counts, output_json?.cents];
}
