import { describe, expect, test } from 'vitest';
import { expectProblem, start } from '../../support/harness.ts';
import { lastCall, runCall, service, UNRESOLVED } from '../../support/network.ts';
import { hasBubblewrap, setVariables } from '../../tools/fixtures/host.ts';

const wanting = (hosts: unknown) => ({ name: 'bash', input: { command: 'echo ran', hosts } });

async function answer(session, { call_id }, approved = true, options = {}) {
  expect((await session.post(`/tool_calls/${call_id}/approval`, { approved }, options)).status).toBe(200);
  await session.idle();
  return [(await lastCall(session)).outcome, (await session.get()).allowed_hosts];
}

describe.skipIf(!hasBubblewrap)('a command that names hosts', () => {
  test('waits once for those that are new, through a crash too, and a fork keeps them', async () => {
    const app = await start({ allowedHosts: ['*.known.invalid'], onRestart: 'resume' });
    const session = await app.session();
    const call = wanting(['A.invalid', 'a.invalid.', 'x.known.invalid', 'b.invalid:443']);
    const asked = await runCall(app, session, call);
    expect(asked).toMatchObject({
      state: 'waiting',
      reason: expect.stringContaining('reach a.invalid, b.invalid:443 from'),
    });
    await app.crash();
    const allowed_hosts = ['*.known.invalid', 'a.invalid', 'b.invalid:443'];
    expect(await answer(session, asked)).toEqual(['ok', allowed_hosts]);
    expect((await runCall(app, session, call)).output).toBe('ran\n');
    expect(await session.ok('POST', '/fork', {}, 201)).toMatchObject({ allowed_hosts });
    expect(await session.ok('PATCH', '', { allowed_hosts: null })).toMatchObject({
      allowed_hosts: ['*.known.invalid'],
    });
  });

  test('reaches them as soon as it is approved', async () => {
    const upstream = await service();
    const app = await start();
    setVariables({ http_proxy: upstream.address });
    const session = await app.session();
    await runCall(app, session, 'true');
    const call = { name: 'bash', input: { command: `curl -s ${UNRESOLVED}`, hosts: [UNRESOLVED] } };
    await answer(session, await runCall(app, session, call));
    expect((await lastCall(session)).output).toBe('hello');
  });

  test('adds none if it is denied, or if asking was turned off while it waited', async () => {
    const app = await start();
    const session = await app.session();
    expect(await answer(session, await runCall(app, session, wanting(['a.invalid'])), false)).toEqual(['denied', []]);
    const asked = await runCall(app, session, wanting(['a.invalid']));
    await session.ok('PATCH', '', { ask_for_hosts: false });
    expect(await answer(session, asked)).toEqual(['ok', []]);
  });

  test('does not bring back a host that its approval did not show', async () => {
    const app = await start();
    const session = await app.session({ allowed_hosts: ['a.invalid'] });
    const asked = await runCall(app, session, wanting(['a.invalid', 'aa.invalid']));
    await session.ok('PATCH', '', { allowed_hosts: [] });
    expect(await answer(session, asked)).toEqual(['ok', ['aa.invalid']]);
  });

  const names = (count: number) => Array.from({ length: count }, (_, index) => `h${index}.invalid`);

  test.for([
    [{}, ['*'], 'wildcard'],
    [{}, ['*.a.invalid'], 'wildcard'],
    [{}, ['https://a.invalid/x'], 'no scheme'],
    [{}, [7], 'cannot have 7'],
    [{}, 'a.invalid', 'must be a list'],
    [{}, names(21), 'at most 20'],
    [{}, ['a.invalid', '0x7f.1'], '0x7f.1 is not public'],
    [{ allowed_hosts: ['*'] }, ['localhost:3000'], 'not public'],
    [{ ask_for_hosts: false }, ['a.invalid'], 'cannot ask'],
    [{ network: false, allowed_hosts: ['a.invalid'] }, ['a.invalid'], 'network is off'],
    [{ allowed_hosts: names(500) }, ['a.invalid'], 'at most 500'],
  ] as const)('gets an error at once for what no approval can give (%#)', async ([fields, hosts, cause]) => {
    const app = await start();
    const { outcome, output } = await runCall(app, await app.session(fields), wanting(hosts));
    expect([outcome, output]).toEqual(['error', expect.stringContaining(cause)]);
  });

  test.for([
    [{ network: 'host' }, ['a.invalid']],
    [{ allowed_hosts: ['127.0.0.2'], ask_for_hosts: false }, ['127.0.0.2:80']],
    [{}, null],
  ])('with %j runs at once for %j', async ([fields, hosts]) => {
    const app = await start();
    expect((await runCall(app, await app.session(fields), wanting(hosts))).output).toBe('ran\n');
  });

  test("cannot widen the rights of an owner's token, unless the operator has said so", async () => {
    const app = await start();
    const grant = { owner: 'ann', scopes: ['sessions', 'approve'] };
    const { token } = await app.ok('POST', '/tokens', grant, 201);
    const session = app.wrap((await app.call('POST', '/sessions', {}, { token })).body);
    const fork = app.wrap((await session.post('/fork', {}, { token })).body);
    for (const made of [session, fork])
      expect((await runCall(app, made, wanting(['a.invalid']))).outcome).toBe('error');
    for (const fields of [{ ask_for_hosts: true }, { allowed_hosts: ['*'] }, { network: 'host' }]) {
      expectProblem(await app.call('POST', '/sessions', fields, { token }), 403, 'forbidden');
      expectProblem(await session.call('PATCH', '', fields, { token }), 403, 'forbidden');
      expectProblem(await session.post('/fork', fields, { token }), 403, 'forbidden');
    }
    expect(await session.ok('PATCH', '', { ask_for_hosts: null })).toMatchObject({ ask_for_hosts: false });

    const trusted = await app.ok('POST', '/tokens', { ...grant, session: { ask_for_hosts: true } }, 201);
    const asking = app.wrap((await app.call('POST', '/sessions', {}, trusted)).body);
    const asked = await runCall(app, asking, wanting(['a.invalid']));
    expect(await answer(asking, asked, true, trusted)).toEqual(['ok', ['a.invalid']]);
  });
});

describe.skipIf(!hasBubblewrap)('allowed_hosts', () => {
  test("are refused if one is no host, or if the network is the machine's", async () => {
    const app = await start();
    const refusal = async (fields) =>
      expectProblem(await app.call('POST', '/sessions', fields), 400, 'invalid_request').detail;
    expect(await refusal({ allowed_hosts: ['a.invalid', 'https://b.invalid'] })).toMatch(
      /^allowed_hosts.1: use a name/,
    );
    expect(await refusal({ allowed_hosts: [], network: 'host' })).toContain('its network is "host"');
    await app.restart({ network: 'host' });
    expect(await refusal({ allowed_hosts: [] })).toContain('MIDTURN_NETWORK');
    await expect(app.restart({ allowedHosts: 'a.invalid,b/c' })).rejects.toThrow('Bad MIDTURN_ALLOWED_HOSTS');
  });

  test('need the sandbox, when they are given and when a command runs', async () => {
    const app = await start();
    const listed = await app.session({ allowed_hosts: [] });
    await app.restart({ sandbox: 'off' });
    expectProblem(await app.call('POST', '/sessions', { allowed_hosts: [] }), 409, 'sandbox_required');
    expectProblem(await (await app.session()).call('PATCH', '', { allowed_hosts: [] }), 409, 'sandbox_required');
    expect((await runCall(app, listed, 'echo ran')).output).toContain('no sandbox to enforce them');
  });
});
