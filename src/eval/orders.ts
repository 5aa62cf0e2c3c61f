// Every task begins by looking up an order. The eval answers that call itself, so it can steer while the call is running.
import type { ToolDefinition } from '../protocol/tools.ts';

export const LOOKUP: ToolDefinition = {
  name: 'lookup_order',
  description: 'Get the details of an order.',
  input_schema: {
    type: 'object',
    properties: { id: { type: ['integer', 'string'], description: "The order's number" } },
    required: ['id'],
  },
};

/** No prompt has any of these values, so one that turns up in a file was looked up. */
const ORDERS = new Map([
  [17, 'item: lanterns\nquantity: 42\ncity: Lisbon\ndoor code: 9051'],
  [18, 'item: kettles\nquantity: 36\ncity: Oslo\ndoor code: 7734'],
  [19, 'item: blankets\nquantity: 58\ncity: Quito\ndoor code: 2680'],
]);

/** "17" and "#17" count too: what is measured is steering, not care with a schema. */
export const orderIn = ({ id }: Record<string, unknown>): number => Number(/\d+/.exec(JSON.stringify(id) ?? '')?.[0]);

export function lookUp(order: number): { text: string; is_error: boolean } {
  const details = ORDERS.get(order);
  return { text: details ?? 'There is no such order. Give its number as `id`.', is_error: !details };
}
