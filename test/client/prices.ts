import fs from 'node:fs';
import path from 'node:path';
import { folder } from '../tools/fixtures/host.ts';

/** A reply with this usage costs 2, on a server with `pricedServer()` and the model `priced`. */
export const usage = { input_tokens: 2, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 };

export function pricedServer() {
  const prices = path.join(folder(), 'prices.json');
  fs.writeFileSync(prices, JSON.stringify({ priced: { input: 1_000_000, output: 0, cache_write: 0, cache_read: 0 } }));
  return { prices };
}
