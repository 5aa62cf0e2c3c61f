// What a large file costs in memory.
import { once } from 'node:events';
import http from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';

const MEGABYTE = Buffer.alloc(1e6, 'x');

/** Sends a file to a fresh server and reads it back, and gives the server's peak memory. */
async function peakFor(server, megabytes) {
  await server.start();
  const route = `/sessions/${await server.session()}/files/large`;
  const upload = http.request(server.url + route, { method: 'PUT', headers: server.headers });
  const [[answer]] = await Promise.all([
    once(upload, 'response'),
    pipeline(Readable.from(Array(megabytes).fill(MEGABYTE)), upload),
  ]);
  answer.resume();
  let size = 0;
  for await (const text of await server.open(route)) size += text.length;
  if (size !== megabytes * MEGABYTE.length) throw new Error(`${size} bytes came back.`);
  return (await server.probe()).peakMb;
}

export default async function* ({ make }) {
  const [value, base] = [await peakFor(make('midturn'), 1000), await peakFor(make('midturn'), 100)];
  yield { name: 'Peak memory for a file of 1,000 MB, in and out', unit: 'MB', value, base, of: 'of 100 MB', most: 1.2 };
}
