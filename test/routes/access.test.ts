import { describe, expect, test } from 'vitest';
import { ROUTES } from '../../src/routes/table.ts';
import { start } from '../support/harness.ts';

// Who may call what is written out here, and not read from the routes: a new route fails until it is given a rule.

const SCOPED = ['read', 'steer', 'turns', 'approve', 'files', 'all scopes'];
const INVALID = ['no token', 'a wrong token', 'an expired token', 'a revoked token'];
const STRANGER = "another session's token";
const [OWNER, OTHER_OWNER] = ["the owner's token", "another owner's token"];
const READING_OWNER = "the owner's token that only reads";
const OWNERS = [OWNER, READING_OWNER, OTHER_OWNER];
const BEARERS = [OWNER, 'operator', 'server-wide', ...SCOPED, STRANGER, READING_OWNER, OTHER_OWNER, ...INVALID];

const ANYONE = BEARERS;
const ANY_TOKEN = ['operator', 'server-wide', ...SCOPED, STRANGER, ...OWNERS];
const OVERSEERS = ['operator', 'server-wide', ...OWNERS];
const READERS = ['operator', 'server-wide', ...SCOPED, OWNER, READING_OWNER];
const MANAGERS = ['operator', OWNER];
const OPERATOR = ['operator'];
const scope = (name: string) => ['operator', name, 'all scopes', OWNER];

const RULES = {
  'GET /': ANYONE,
  'GET /docs': ANYONE,
  'GET /assets/:file': ANYONE,
  'GET /health': ANYONE,
  'GET /openapi.json': ANYONE,
  'GET /whoami': ANY_TOKEN,
  // These find their session first, and then check the token against it: see chat/requests.test.ts.
  'POST /chat': ANY_TOKEN,
  'GET /chat/:chat/stream': ANY_TOKEN,
  'GET /chat/:chat/messages': ANY_TOKEN,
  'GET /metrics': ['operator', 'server-wide'],
  'GET /events': OVERSEERS,
  'GET /sessions': OVERSEERS,
  'POST /sessions': [...MANAGERS, OTHER_OWNER],
  'GET /tokens': OPERATOR,
  'POST /tokens': OPERATOR,
  'DELETE /tokens/:token_id': OPERATOR,
  'GET /owners/:owner': OPERATOR,
  'PUT /owners/:owner': OPERATOR,
  'DELETE /owners/:owner': OPERATOR,
  'GET /sessions/:id': READERS,
  'PATCH /sessions/:id': MANAGERS,
  'DELETE /sessions/:id': MANAGERS,
  'GET /sessions/:id/events': READERS,
  'GET /sessions/:id/messages': READERS,
  'POST /sessions/:id/messages': OPERATOR,
  'POST /sessions/:id/fork': MANAGERS,
  'POST /sessions/:id/compact': OPERATOR,
  'GET /sessions/:id/tokens': OPERATOR,
  'POST /sessions/:id/tokens': OPERATOR,
  'DELETE /sessions/:id/tokens/:token_id': OPERATOR,
  'GET /sessions/:id/turns': READERS,
  'GET /sessions/:id/turns/:turn_id': READERS,
  'POST /sessions/:id/turns': scope('turns'),
  'DELETE /sessions/:id/turns/:turn_id': scope('turns'),
  'POST /sessions/:id/interrupt': scope('steer'),
  'POST /sessions/:id/pause': scope('steer'),
  'POST /sessions/:id/resume': scope('steer'),
  'GET /sessions/:id/steers': READERS,
  'GET /sessions/:id/steers/:steer_id': READERS,
  'POST /sessions/:id/steer': scope('steer'),
  'PATCH /sessions/:id/steers/:steer_id': scope('steer'),
  'DELETE /sessions/:id/steers/:steer_id': scope('steer'),
  'POST /sessions/:id/steers/:steer_id/forget': OPERATOR,
  'GET /sessions/:id/jobs': READERS,
  'GET /sessions/:id/jobs/:job_id': READERS,
  'DELETE /sessions/:id/jobs/:job_id': scope('steer'),
  'GET /sessions/:id/tool_calls': READERS,
  'GET /sessions/:id/tool_calls/:call_id': READERS,
  'GET /sessions/:id/files': scope('files'),
  'GET /sessions/:id/files/:file_path': scope('files'),
  'PUT /sessions/:id/files/:file_path': scope('files'),
  'DELETE /sessions/:id/files/:file_path': scope('files'),
  'GET /sessions/:id/changes': scope('files'),
  'GET /sessions/:id/diff': scope('files'),
  'GET /sessions/:id/rewinds': scope('files'),
  'POST /sessions/:id/rewinds': scope('files'),
  'GET /sessions/:id/rewinds/:rewind_id': scope('files'),
  'POST /sessions/:id/rewinds/:rewind_id/undo': scope('files'),
  'POST /sessions/:id/previews': scope('files'),
  'GET /sessions/:id/previews': scope('files'),
  'DELETE /sessions/:id/previews/:preview_id': scope('files'),
  'POST /sessions/:id/tool_calls/:call_id/approval': scope('approve'),
  'POST /sessions/:id/tool_calls/:call_id/result': scope('approve'),
};

const TAKES_URL_TOKEN = ['GET /events', 'GET /sessions/:id/events'];

async function setUp() {
  const app = await start({ sandbox: 'off' });
  const [session, other] = [await app.session({ owner: 'acme' }), await app.session()];
  const mint = (scopes, more = {}, owner = session) => owner.ok('POST', '/tokens', { scopes, ...more }, 201);
  const all = ['steer', 'turns', 'approve', 'files'];
  const [expired, revoked] = [await mint(all, { ttl_seconds: 0.0001 }), await mint(all)];
  await session.ok('DELETE', `/tokens/${revoked.id}`, undefined, 204);
  const tokens = {
    operator: app.token,
    'server-wide': (await app.ok('POST', '/tokens', {}, 201)).token,
    'all scopes': (await mint(all)).token,
    [STRANGER]: (await mint(all, {}, other)).token,
    'no token': null,
    'a wrong token': `${app.token}x`,
    'an expired token': expired.token,
    'a revoked token': revoked.token,
  };
  const owning = async (owner, scopes) => (await app.ok('POST', '/tokens', { owner, scopes }, 201)).token;
  tokens[OWNER] = await owning('acme', [...all, 'sessions']);
  tokens[OTHER_OWNER] = await owning('globex', [...all, 'sessions']);
  tokens[READING_OWNER] = await owning('acme', []);
  for (const name of ['read', ...all]) tokens[name] = (await mint([name])).token;

  /** A request that gets past the access check is stopped by its body or its inner id, so that nothing changes. */
  async function attempt(route: string, token: string | null, query = '') {
    const [method, pattern] = route.split(' ');
    const path = pattern.replace(':id', session.id).replace(/:\w+/, 'missing');
    const body = ['POST', 'PATCH'].includes(method) ? { title: 1 } : undefined;
    const response = await app.fetch(method, path + query, body, { token });
    if (response.ok) return (await response.body?.cancel()) ?? 'let in';
    const { code, detail } = await response.json();
    if (code === 'not_found') return detail.includes(session.id) ? 'hidden' : 'let in';
    return code === 'invalid_request' ? 'let in' : code;
  }
  return { tokens, attempt };
}

function verdict(route: string, bearer: string): string {
  if (RULES[route].includes(bearer)) return 'let in';
  if (INVALID.includes(bearer)) return 'unauthorized';
  return [STRANGER, OTHER_OWNER].includes(bearer) && route.includes('/sessions/:id') ? 'hidden' : 'forbidden';
}

/** Deleting the session, which nothing but access can stop, is tried last, and by its owner last of all. */
const inSafeOrder = (routes: string[]) => [
  ...routes.filter((route) => route !== 'DELETE /sessions/:id'),
  'DELETE /sessions/:id',
];

describe('access', () => {
  test('has a rule for every route, and no other', () => {
    const routes = Object.values(ROUTES).flatMap((group) => group.map(({ method, path }) => `${method} ${path}`));
    expect(routes.map((route) => route.replace(/{.*}/, '')).sort()).toEqual(Object.keys(RULES).sort());
  });

  test('follows the rules, for every route and every kind of token', async () => {
    const { tokens, attempt } = await setUp();
    for (const route of inSafeOrder(Object.keys(RULES))) {
      for (const bearer of BEARERS.toReversed()) {
        if (route === 'DELETE /sessions/:id' && bearer === 'operator') continue;
        expect(await attempt(route, tokens[bearer]), `${route} with ${bearer}`).toBe(verdict(route, bearer));
      }
    }
  });

  test("by a token in the URL is for event streams alone, and never the operator's", async () => {
    const { tokens, attempt } = await setUp();
    for (const route of Object.keys(RULES).filter((each) => RULES[each] !== ANYONE)) {
      const takesOne = TAKES_URL_TOKEN.includes(route);
      for (const bearer of takesOne ? BEARERS : ['operator', 'server-wide', 'all scopes']) {
        const expected = takesOne && bearer !== 'operator' ? verdict(route, bearer) : 'unauthorized';
        expect(await attempt(route, null, `?token=${tokens[bearer] ?? ''}`), `${route} with ${bearer}`).toBe(expected);
      }
    }
  });

  test("to one session's turns, steers and calls is not given by naming them under another", async () => {
    const app = await start({ sandbox: 'off' });
    const [mine, theirs] = [await app.session(), await app.session({ approval: ['hold'] })];
    const { token } = await mine.ok('POST', '/tokens', { scopes: ['steer', 'turns', 'approve'] }, 201);
    app.model.script({ tools: [app.hold.call()] });
    const [{ call_id }] = (await theirs.run()).waiting_for;
    const [turn, steer] = [await theirs.start(), await theirs.note('theirs')];
    for (const [method, route, body] of [
      ['GET', `/turns/${turn.id}?wait=true`],
      ['DELETE', `/turns/${turn.id}`],
      ['GET', `/steers/${steer.id}?wait=true`],
      ['PATCH', `/steers/${steer.id}`, { text: 'mine' }],
      ['DELETE', `/steers/${steer.id}`],
      ['POST', `/tool_calls/${call_id}/approval`, { approved: true }],
    ]) {
      expect((await mine.call(method, route, body, { token })).status, `${method} ${route}`).toBe(404);
    }
    expect((await theirs.list('/turns')).map(({ status }) => status)).toEqual(['waiting', 'queued']);
    expect(await theirs.list('/steers')).toMatchObject([{ status: 'pending', text: 'theirs' }]);
  });

  test('is checked for HEAD as for GET, and before a repeated request is replayed', async () => {
    const app = await start();
    const session = await app.session({ tools: [] });
    const { token } = await session.ok('POST', '/tokens', { scopes: [] }, 201);
    expect((await app.fetch('HEAD', session.path, undefined, { token: null })).status).toBe(401);
    expect((await app.fetch('HEAD', '/sessions', undefined, { token })).status).toBe(403);
    const headers = { 'idempotency-key': 'k' };
    expect((await session.post('/turns', { text: 'go' }, { headers })).status).toBe(202);
    expect((await session.post('/turns', { text: 'go' }, { headers, token })).status).toBe(403);
  });
});
