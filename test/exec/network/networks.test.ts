import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { describe, expect, test, vi } from 'vitest';
import { Networks } from '../../../src/exec/network/networks.ts';
import { attempt, listFolder } from '../../../src/workspace/best-effort.ts';
import { start, startProcess } from '../../support/harness.ts';
import { runCall, serve, service, startDevServer, startJob, UNRESOLVED } from '../../support/network.ts';
import { descendantsOf, pidOf } from '../../support/processes.ts';
import { folder, hasBubblewrap } from '../../tools/fixtures/host.ts';

const serving = (words: string) => `(_, reply) => reply.end('${words}')`;

const networksHeldBy = (pid: number) =>
  listFolder(`/proc/${pid}/fd`).filter((link) => attempt(() => fs.readlinkSync(link))?.startsWith('net:')).length;

describe.skipIf(!hasBubblewrap)("a session's network", () => {
  test('is shared by its commands and jobs, and not with a fork or any other session', async () => {
    const app = await start();
    const [first, second] = [await app.session(), await app.session({ network: false })];
    await startDevServer(app, first, serving('first'));
    await startDevServer(app, second, serving('second'));
    const fork = app.wrap(await first.ok('POST', '/fork', {}, 201));
    const visit = async (session) => (await runCall(app, session, 'curl -s http://localhost:3000')).output;
    expect([await visit(first), await visit(second), await visit(fork)]).toEqual([
      'first',
      'second',
      '[exit status 7]',
    ]);
  });

  test.for([
    [{}, {}, false],
    [{}, { network: 'host' }, true],
    [{ network: 'host' }, {}, true],
    [{ network: 'host' }, { network: false }, false],
  ] as const)("with the settings %j and %j, being the machine's is %s", async ([server, fields, isShared]) => {
    const [app, { address, sockets }] = [await start(server), await service()];
    const session = await app.session(fields);
    await runCall(app, session, `curl --noproxy '*' ${address}`);
    expect([sockets.length > 0, (await session.get()).network === 'host']).toEqual([isShared, isShared]);
  });

  test('is made for the first command, holds no process when idle, and is closed when its session is deleted', async () => {
    const app = await startProcess();
    const session = await app.session();
    await session.run();
    expect(descendantsOf(app.child.pid)).toEqual([]);
    await runCall(app, session, 'true');
    const programs = () => descendantsOf(app.child.pid).map(([, line]) => /(\w+)\.js/.exec(line)?.[1]);
    await vi.waitFor(() => expect(programs().sort()).toEqual(['checkpoints', 'launcher', 'network']), 30_000);
    const held = () => [app.child.pid, pidOf(app, 'network.js')].map(networksHeldBy);
    expect(held()).toEqual([1, 1]);
    await startJob(app, session, 'echo up; sleep 600');
    await session.ok('DELETE', '', undefined, 204);
    await vi.waitFor(() => expect(held()).toEqual([0, 0]), 30_000);
  });

  test('is closed when its session leaves memory, and made again', async () => {
    const [app, { address }] = [await startProcess({ MIDTURN_IDLE_EVICT_MS: '1' }), await service()];
    const session = await app.session({ allowed_hosts: [address] });
    for (let round = 0; round < 2; round++) {
      expect((await runCall(app, session, `curl -s ${address}`)).output).toBe('hello');
      await vi.waitFor(
        () => expect([app.child.pid, pidOf(app, 'network.js')].map(networksHeldBy)).toEqual([0, 0]),
        30_000,
      );
    }
  });

  test.for([
    ['network.js', 'hello app'],
    ['launcher.js', 'hello '],
  ])('still works when %s has been killed', async ([program, expected]) => {
    const [app, { address }] = [await startProcess(), await service()];
    const session = await app.session({ allowed_hosts: [address] });
    await startDevServer(app, session, serving('app'));
    const pid = pidOf(app, program);
    process.kill(pid, 'SIGKILL');
    await vi.waitFor(() => expect(fs.existsSync(`/proc/${pid}`)).toBe(false), 30_000);
    const { output } = await runCall(app, session, `curl -s ${address}; echo -n ' '; curl -s localhost:3000; true`);
    expect(output).toBe(expected);
  });

  test('leaves no process after a kill -9 of the server', async () => {
    const app = await startProcess();
    await startJob(app, await app.session(), "trap '' TERM HUP PIPE; echo up; sleep 1000");
    const pids = descendantsOf(app.child.pid).map(([pid]) => pid);
    const alive = () => pids.filter((pid) => attempt(() => fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8')));
    expect(alive().length).toBeGreaterThan(3);
    await app.kill();
    await vi.waitFor(() => expect(alive()).toEqual([]), 30_000);
  });

  test('runs no command if it cannot be made, and says why', async () => {
    const tools = folder({ bwrap: '#!/bin/sh\necho "bwrap: no more namespaces" >&2; exit 1' });
    const [networks, launch] = [new Networks(`${tools}/bwrap`), vi.fn()];
    networks.setPolicy('key', { allowed: [], mode: 'ask' });
    const run = () => networks.run('key', { argv: ['true'], cwd: '/', env: {} }, launch);
    await expect(run()).rejects.toThrow(/not run.*no more namespaces.*MIDTURN_NETWORK=host/);
    networks.release('key');
    await expect(run()).rejects.toThrow('has been closed');
    expect(launch).not.toHaveBeenCalled();
  });
});

describe.skipIf(!hasBubblewrap)('the proxy', () => {
  test("passes on HTTP and tunnels to what the server lists, with the URL's host and no header of its own", async () => {
    const echo = await service(async (request, reply) => {
      const { method, url, headers } = request;
      reply.end(`${method} ${url} ${headers.host} ${headers['proxy-connection']} ${await request.toArray()}\n`);
    });
    const app = await start({ allowedHosts: [echo.address] });
    const [url, chunked] = [`${echo.address}/a?b=1`, "-X DELETE -H 'transfer-encoding: chunked' -d body"];
    const { output } = await runCall(
      app,
      await app.session(),
      `curl -s -H 'host: other' ${chunked} ${url}; curl -sp ${url}`,
    );
    expect(output).toBe(`DELETE /a?b=1 ${echo.address} undefined body\nGET /a?b=1 ${echo.address} undefined \n`);
  });

  test('does not let a wildcard or a name reach the machine, and a result names each refusal once', async () => {
    const [app, { port, address, sockets }] = [await start(), await service(undefined, '127.0.0.1')];
    const session = await app.session({ allowed_hosts: ['*', 'localhost'] });
    const attempts = [address, `-p ${address}`, `localhost:${port}`].map((rest) => `curl --noproxy '' ${rest}`);
    const { output, outcome } = await runCall(app, session, `printf ran; { ${attempts.join(';')}; } &>/dev/null; true`);
    expect([sockets, outcome]).toEqual([[], 'ok']);
    expect(output).toMatch(`ran\n[The proxy refused ${address}, localhost:${port}: not public.`);
    expect((await runCall(app, session, 'echo next')).output).toBe('next\n');
  });

  test.for([
    [{}, 'with it in `hosts`'],
    [{ ask_for_hosts: false }, 'cannot ask'],
    [{ network: false, allowed_hosts: ['*'] }, 'network is off'],
  ] as const)('with %j, a refusal says "%s", in a job too', async ([fields, advice]) => {
    const app = await start();
    const session = await app.session(fields);
    await startJob(app, session, 'curl -s https://a.invalid; curl -so /dev/null b.invalid:81; exit 3');
    const { job } = await session.event('job.ended');
    const { output } = await session.get(`/jobs/${job.id}`);
    expect(output).toMatch(/^\[The proxy refused a.invalid:443, b.invalid:81: not allowed.*\]\n\[exit status 3\]$/);
    expect(output).toContain(advice);
  });

  test('names only so many refused hosts', async () => {
    const app = await start();
    const { output } = await runCall(app, await app.session(), "curl -s 'http://h[1-60].invalid' >/dev/null");
    expect(output).toContain('h49.invalid:80, h50.invalid:80, and more: not allowed');
  });

  test('cuts an open connection when a PATCH takes its host away, and no other', async () => {
    const [app, kept, cut] = [await start(), await service(() => undefined), await service(() => undefined)];
    const session = await app.session({ allowed_hosts: [kept.address, cut.address] });
    const arrived = Promise.all([kept, cut].map(({ server }) => once(server, 'request')));
    await startJob(app, session, `echo up; curl -sp ${kept.address} & curl -sp ${cut.address}; wait`);
    const [[, reply]] = await arrived;
    const closed = once(cut.sockets[0], 'close');
    await session.ok('PATCH', '', { allowed_hosts: [kept.address] });
    await closed;
    reply.end('kept');
    const { job } = await session.event('job.ended');
    expect((await session.get(`/jobs/${job.id}`)).output).toBe('up\nkept');
  });

  test('takes 256 connections of a session at once, and more when those have closed', async () => {
    const [app, { address }] = [await start(), await service()];
    const session = await app.session({ allowed_hosts: [address] });
    const tunnel = `exec {fd}<>/dev/tcp/127.0.0.1/\${HTTP_PROXY##*:}; printf 'CONNECT ${address} HTTP/1.1\\r\\n\\r\\n' >&$fd`;
    const { output } = await runCall(
      app,
      session,
      `for _ in {1..257}; do ${tunnel}; read -u $fd _ status _; echo $status; done | uniq -c`,
    );
    expect(output).toMatch(/256 200\n +1 503\n.*has 256 connections open/);
    expect((await runCall(app, session, `curl -sf --retry 5 -o out ${address}; cat out`)).output).toMatch(/^hello/);
  });

  test('answers a bad request, a closed port and a broken server with an error that names the cause', async () => {
    const broken = await serve(net.createServer((socket) => socket.end('HTTP/1.1 000 Odd\r\n\r\n')));
    const [app, closed] = [await start(), await service()];
    closed.server.close();
    const session = await app.session({ allowed_hosts: [broken.address, closed.address] });
    const { output } = await runCall(app, session, `curl -s $HTTP_PROXY ${closed.address} ${broken.address}`);
    expect(output).toMatch(
      /^This is a proxy.*\nThe proxy could not reach .*ECONNREFUSED.*\nThe server gave no valid answer/,
    );
  });

  test("goes through the server's own proxy, whose password no command sees", async () => {
    const seen = ({ method, url, headers }) => `${method} ${url} ${atob(headers['proxy-authorization'].slice(6))}\n`;
    const server = http.createServer((request, reply) => reply.end(seen(request)));
    server.on('connect', (request, socket) => {
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket.once('data', () => socket.end(`HTTP/1.0 200 OK\r\n\r\n${seen(request)}`));
    });
    const upstream = `http://user:pass%40word@${(await serve(server)).address}`;
    const app = await startProcess({ HTTP_PROXY: upstream, NO_PROXY: '127.0.0.1' });
    const session = await app.session({ allowed_hosts: [UNRESOLVED] });
    const command = `curl -s ${UNRESOLVED}/x; curl -sp ${UNRESOLVED}; curl -sp b.invalid; env | grep word`;
    expect((await runCall(app, session, command)).output.split('\n').slice(0, 3)).toEqual([
      `GET http://${UNRESOLVED}:80/x user:pass@word`,
      `CONNECT ${UNRESOLVED}:80 user:pass@word`,
      expect.stringContaining('The proxy refused b.invalid:80'),
    ]);
  });
});
