import { expect, test, vi } from 'vitest';
import { upstreamFor } from '../../../src/exec/network/dial.ts';
import { findRoute, parseHosts } from '../../../src/exec/network/rules.ts';
import { formatHost, parseHost } from '../../../src/protocol/hosts.ts';

const PUBLIC = '93.184.215.14';
const OWN = ['203.0.113.7', '2a01:4f8:0:0::7'];

const route = (list: string[], target: string, found = [PUBLIC], resolve = async () => found) =>
  findRoute(parseHosts(list), parseHost(target), { resolve, own: OWN });

test.for([
  ['Example.COM.', 'example.com'],
  ['*.example.com:0443', '*.example.com:443'],
  ['*:443', '*:443'],
  ['0x7f.1:80', '127.0.0.1:80'],
  ['2130706433', '127.0.0.1'],
  ['0:0::1', '[::1]'],
  ['[2A01:4f8::0:1]:22', '[2a01:4f8::1]:22'],
])('the entry %s means %s', ([text, canonical]) => {
  expect(formatHost(parseHost(text))).toBe(canonical);
});

test.for([
  ...['', '.', 'a..b', '.a', 'a b', 'a*', '*a.b', 'a.*', '*.*', '*.1.2.3.4', '*.[::1]', 'a:0', 'a:65536', 'a:', 'a,b'],
  ...['https://a', 'a/b', 'u@a', '10.0.0.0/8', '1.2.3.4.5', '[::1', 'fe80::1%eth0', 'a\n', 'a'.repeat(262)],
])('%j is no entry', (text) => {
  expect(parseHost(text)).toBeUndefined();
});

test.for([
  ['a.example', 'a.example:1', true],
  ['a.example', 'b.a.example:1', false],
  ['a.example:443', 'a.example:443', true],
  ['a.example:443', 'a.example:80', false],
  ['*.example', 'b.a.example:1', true],
  ['*.a.example', 'a.example:1', false],
  ['*.a.example', 'ba.example:1', false],
  ['*:443', 'a.example:80', false],
  ['*', `${PUBLIC}:1`, true],
  [PUBLIC, 'a.example:1', false],
] as const)('with %s listed, reaching %s is %s', async ([entry, target, isAllowed]) => {
  expect(await route([entry], target)).toEqual(isAllowed ? { addresses: [PUBLIC] } : { refusal: 'unlisted' });
});

const PRIVATE = [
  ...['0.0.0.0', '10.1.2.3', '100.100.100.200', '127.0.0.1', '127.255.0.9', '168.63.129.16', '169.254.169.254'],
  ...['172.31.255.255', '192.0.0.192', '192.168.0.1', '198.19.0.1', '224.0.0.1', '255.255.255.255', '::', '::1'],
  ...['::127.0.0.1', '::ffff:127.0.0.1', '::ffff:a9fe:a9fe', '64:ff9b::10.0.0.1', '64:ff9b:1::1', '2002:7f00:1::'],
  ...['2001:0:1::1', 'fd00:ec2::254', 'fe80::1', 'ff02::1', '203.0.113.7', '::ffff:203.0.113.7', '2a01:4f8::7'],
];

test.for(PRIVATE)('%s is reached only if it is listed itself, with a port that fits', async (address) => {
  const at = (port: number) => formatHost({ host: address, port });
  expect(await route(['*'], at(80))).toEqual({ refusal: 'private' });
  expect(await route(['*', 'a.example', at(81)], 'a.example:80', [address])).toEqual({ refusal: 'private' });
  expect(await route(['a.example', at(80)], 'a.example:80', [address])).toEqual({ addresses: [address] });
  expect(await route([address], at(80))).toEqual({ addresses: [parseHost(address).host] });
});

test.for(['0x7f000001', '017700000001', '127.1', '127.0.0.1.', '0', '[0:0:0:0:0:ffff:7f00:1]'])(
  'a wildcard does not reach loopback as %s',
  async (host) => expect(await route(['*'], `${host}:80`)).toEqual({ refusal: 'private' }),
);

test.for(['8.8.8.8', '172.32.0.1', '2606:4700::1111', '::ffff:8.8.8.8', '64:ff9b::808:808'])(
  '%s is public',
  async (address) => expect(await route(['*'], 'a.example:80', [address])).toEqual({ addresses: [address] }),
);

test('only the public addresses of a name are dialled, and an answer that is no address is not', async () => {
  const found = ['127.0.0.1', PUBLIC, 'fe80::1%eth0', 'localhost'];
  expect(await route(['*'], 'a.example:80', found)).toEqual({ addresses: [PUBLIC] });
});

test('a name that does not resolve is left to an upstream proxy, unless it is localhost', async () => {
  expect(await route(['*'], 'a.example:80', [])).toEqual({ addresses: [] });
  expect(await route(['*'], 'a.localhost:80', [])).toEqual({ refusal: 'private' });
});

test('a name is looked up once if it is listed, and otherwise not at all', async () => {
  const resolve = vi.fn(async () => [PUBLIC]);
  await route(['a.example'], 'secret.b.example:80', [], resolve);
  expect(resolve).not.toHaveBeenCalled();
  await route(['a.example'], 'a.example:80', [], resolve);
  expect(resolve.mock.calls).toEqual([['a.example']]);
});

test.for([
  ['', PUBLIC, 'proxy.example'],
  ['other.example,a.example:80', PUBLIC, 'proxy.example'],
  ['x, .example', PUBLIC, undefined],
  ['example', PUBLIC, undefined],
  ['a.example:443', PUBLIC, undefined],
  ['*', PUBLIC, undefined],
  ['', '127.0.0.2', undefined],
])('with NO_PROXY=%j, a.example:443 at %s goes through %s', ([noProxy, address, expected]) => {
  const upstream = { http: undefined, https: 'http://proxy.example', noProxy };
  expect(upstreamFor(upstream, 'https', { host: 'a.example', port: 443 }, [address])?.host).toBe(expected);
});
