import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { findSandbox } from '../../../src/exec/sandbox/sandbox.ts';
import { privatePaths } from '../../../src/exec/sandbox/visible.ts';
import { folder, hasBubblewrap, lifeline, setVariables } from '../../tools/fixtures/host.ts';
import { machine } from '../../tools/fixtures/machine.ts';

if (!hasBubblewrap) process.stderr.write('bubblewrap does not work here: skipping the tests that need the sandbox.\n');

const find = (mode, more = {}) => findSandbox({ mode, dataDir: folder(), readable: [], ...more });

describe('finding the sandbox', () => {
  test('off never looks for one', async () => {
    expect(await find('off')).toBeUndefined();
  });

  test.for([
    [{}, 'There is no bwrap on PATH. Install bubblewrap'],
    [{ bwrap: '#!/bin/sh\necho "bwrap: no user namespaces" >&2; exit 1' }, 'bwrap: no user namespaces'],
  ])('where bubblewrap is missing or broken, auto does without and required says why', async ([files, cause]) => {
    setVariables({ PATH: folder(files) });
    expect(await find('auto')).toBeUndefined();
    await expect(find('required')).rejects.toThrow(new RegExp(`^MIDTURN_SANDBOX is "required".*${cause}`));
  });

  test('a listed folder that does not exist is named', async () => {
    await expect(find('auto', { readable: ['/no/such'] })).rejects.toThrow(/MIDTURN_SANDBOX_PATHS.*\/no\/such/);
  });

  test('what other users may not read counts as private', () => {
    const etc = folder({ open: '', key: '', 'app/open': '', 'app/env': '', 'vault/open': '' });
    for (const name of ['key', 'app/env', 'vault']) fs.chmodSync(`${etc}/${name}`, 0o750);
    fs.chmodSync(`${etc}/app`, 0o755);
    expect(privatePaths(etc, 2).sort()).toEqual([`${etc}/app/env`, `${etc}/key`, `${etc}/vault`]);
  });
});

describe.skipIf(!hasBubblewrap)('inside the sandbox', () => {
  test('only the workdir and the private home keep what is written, and /tmp lasts for one command', async () => {
    const { run, at, workdir } = await machine({ files: { 'docs/a': '' }, readable: ['docs'] });
    const writable = `for d in . /tmp ~ / /usr /etc ${at('docs')}; do touch $d/new 2>/dev/null && echo $d; done; true`;
    expect(await run(writable)).toBe('.\n/tmp\n/session-home\n');
    expect(await run('for d in . /tmp ~; do [ -e $d/new ] && echo $d; done; true')).toBe('.\n/session-home\n');
    expect([workdir, at('home')].map((where) => fs.existsSync(`${where}/new`))).toEqual([true, false]);
  });

  test.for([
    ['in the home', {}],
    ['the home itself', { data: 'home', files: {} }],
    ['under a listed folder', { data: 'srv/data', readable: ['srv'] }],
    ['under a listed symlink', { data: 'srv/data', links: { alias: 'srv' }, readable: ['alias'] }],
    ['listed itself', { data: 'srv/data', readable: ['srv/data', 'srv/data/workspaces'] }],
    ['under a folder on PATH', { data: 'tools/data', bins: ['tools'] }],
    ['beside a folder on PATH', { data: 'tools/share/midturn', files: { 'tools/bin/x': '' }, bins: ['tools/bin'] }],
  ])('the home, the data folder and other workspaces are hidden when the data is %s', async ([, layout]) => {
    expect(await (await machine(layout)).visibleText()).toBe('my notes\n');
  });

  test('toolchains on PATH work, and bring nothing else of the home', async () => {
    const printing = (file) => `#!/bin/sh\ncat "$(dirname "$0")/../${file}"`;
    const files = {
      'home/.nvm/v1/bin/one': printing('lib/one'),
      'home/.nvm/v1/lib/one': '1',
      'home/.local/bin/two': printing('lib/two'),
      'home/.local/lib/two': '2',
      'home/bin/three': '#!/bin/sh\nprintf 3',
      'home/share/diary': 'SECRET',
      'home/.cargo/bin/four': printing('../.rustup/four'),
      'home/.rustup/four': '4',
      'home/.cargo/credentials.toml': 'SECRET',
    };
    setVariables({ RUSTUP_HOME: undefined });
    const bins = ['home/current/bin', 'home/.local/bin', 'home/bin', 'home/.cargo/bin', 'home', 'home/.local', '.'];
    const { run, visibleText } = await machine({ files, bins, links: { 'home/current': 'home/.nvm/v1' } });
    expect(await run('one; two; three; four')).toBe('1234');
    expect(await visibleText()).not.toContain('SECRET');
  });

  test("what is shown of the user's home is found under ~ too, beside what the session keeps there", async () => {
    const files = { 'home/.cargo/bin/tool': '#!/bin/sh\nprintf ran', 'home/my notes/a': 'listed' };
    const { run, at } = await machine({ files, bins: ['home/.cargo/bin'], readable: ['home/my notes'] });
    await run('echo kept > ~/.cargo/cache');
    expect(await run('~/.cargo/bin/tool; cat ~/my\\ notes/a ~/.cargo/cache')).toBe('ranlistedkept\n');
    expect(fs.existsSync(at('home/.cargo/cache'))).toBe(false);
  });

  test('a link that a command leaves in its home leads no later command out of the sandbox', async () => {
    const { run, at } = await machine({
      files: { 'home/.cargo/bin/tool': '', 'other/a': '' },
      bins: ['home/.cargo/bin'],
    });
    await run(`rm -r ~/.cargo; ln -s ${at('other')} ~/.cargo`);
    expect(await run('cat ~/.cargo/a 2>/dev/null; echo ran')).toBe('ran\n');
    expect(fs.readdirSync(at('other'))).toEqual(['a']);
  });

  test('a folder on PATH that is later swapped for a symlink shows nothing', async () => {
    const { at, visibleText } = await machine({ files: { 'venv/bin/x': '' }, bins: ['venv/bin'] });
    fs.rmSync(at('venv/bin'), { recursive: true });
    fs.symlinkSync(at('home/.ssh'), at('venv/bin'));
    expect(await visibleText()).toBe('my notes\n');
  });

  test('listed folders and files can be read, in the home too', async () => {
    const files = { 'home/.gitconfig': '[user]\nname = Agent', 'docs/a': 'shared' };
    const { run, at } = await machine({ files, readable: ['home/.gitconfig', 'docs'] });
    expect(await run(`git config user.name; cat ${at('docs/a')}`)).toBe('Agent\nshared');
  });

  test("a caller's workdir is writable throughout, even where it is on PATH or listed", async () => {
    const files = { 'home/project/bin/x': '' };
    const { run, at } = await machine({ files, bins: ['home/project/bin'], readable: ['home/project'] });
    expect(await run('touch new bin/new; ls . bin', { workdir: at('home/project') })).toBe(
      '.:\nbin\nnew\n\nbin:\nnew\nx\n',
    );
  });

  test("the server's process is out of sight, and no capability or private file of /etc is left", async () => {
    const { run } = await machine();
    expect(await run('cat /proc/[0-9]*/comm')).toBe('bash\nbash\n');
    expect(await run('grep CapEff /proc/self/status')).toMatch(/^CapEff:\s0+\n$/);
    expect(await run('cat /etc/shadow 2>/dev/null | wc -c')).toBe('0\n');
  });

  test('a process that leaves the group still dies with the call', async () => {
    const [{ run }, { hold, released }] = [await machine(), await lifeline()];
    expect(await run(`${hold}; set -m; sleep 1000 & echo left`)).toBe('left\n');
    await released;
  });

  test('git, node and npm work', async () => {
    const { run } = await machine();
    const npm = 'npm --offline --no-update-notifier --silent';
    const result = await run(`set -e
      git init -q . 2>/dev/null; git add notes; git -c user.name=a -c user.email=a@b.test commit -qm first
      git log --format=%s
      echo '{"name":"a","version":"1.0.0","scripts":{"sum":"node -p 1+1"}}' > package.json
      ${npm} run sum; ${npm} pack`);
    expect(result).toBe('first\n2\na-1.0.0.tgz\n');
  });

  test("names resolve as on the host, and the host's own TLS roots are there", async () => {
    setVariables({ SSL_CERT_FILE: `${folder({ 'roots.pem': 'roots\n' })}/roots.pem` });
    const command =
      'getent hosts localhost; cat /etc/resolv.conf $SSL_CERT_FILE 2>&1; ls -L /etc/ssl/certs 2>&1 | wc -l';
    const outside = execFileSync('bash', ['--norc', '-c', command], { encoding: 'utf8' });
    expect(await (await machine()).run(command)).toBe(outside);
  });

  test('with the network off, not even loopback reaches the host', async () => {
    const [{ run }, { hold }] = [await machine(), await lifeline()];
    expect(await run(`${hold} && echo reached`)).toBe('reached\n');
    expect((await run(hold, { network: false })).content).toContain('Connection refused');
  });
});
