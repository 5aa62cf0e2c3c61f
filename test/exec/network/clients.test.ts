// Real clients, with no setting but the proxy's variables and a TLS root, against a server of the test's own.
import { execSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import https from 'node:https';
import { expect, test } from 'vitest';
import { start } from '../../support/harness.ts';
import { OUTSIDE, runCall, serve } from '../../support/network.ts';
import { folder, hasBubblewrap } from '../../tools/fixtures/host.ts';

const WHEEL = 'tiny-1.0-py3-none-any.whl';

const FILES = {
  'hello.txt': 'from curl\n',
  'source/file.txt': 'from git\n',
  'package/package.json': '{"name":"tiny","version":"1.0.0"}',
  'package/index.js': 'console.log("from npm")',
  'tiny.py': 'print("from pip")',
  'tiny-1.0.dist-info/METADATA': 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n',
  'tiny-1.0.dist-info/WHEEL': 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
  'tiny-1.0.dist-info/RECORD': '',
  'simple/tiny/index.html': `<a href="/${WHEEL}">${WHEEL}</a>`,
};

/** Through any proxy, npm checks a server that has no name against "localhost". */
const CERTIFY = `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out root.pem -subj /CN=test -addext subjectAltName=IP:${OUTSIDE},DNS:localhost`;

const CLIENTS = [
  { name: 'curl', publish: 'true', use: 'curl -sS --cacert root.pem $URL/hello.txt' },
  {
    name: 'git',
    publish:
      'cd source && git init -q && git add . && git -c user.name=a -c user.email=a@a commit -qm a && git update-server-info',
    use: 'GIT_SSL_CAINFO=root.pem git clone -q $URL/source/.git && cat source/file.txt',
  },
  {
    name: 'npm',
    publish: `tar czf tiny.tgz package && echo '{"name":"tiny","versions":{"1.0.0":{"name":"tiny","version":"1.0.0","dist":{"tarball":"'$URL'/tiny.tgz"}}}}' > tiny`,
    use: 'echo {} > package.json; npm install --loglevel error --fetch-retries 0 --no-audit --no-update-notifier --cafile root.pem --registry $URL tiny >/dev/null && node -e "require(\'tiny\')"',
  },
  {
    name: 'pip',
    publish: `python3 -m zipfile -c ${WHEEL} tiny.py tiny-1.0.dist-info`,
    use: 'REQUESTS_CA_BUNDLE=root.pem pip --isolated --disable-pip-version-check install --retries 0 -qq -t . -i $URL/simple tiny && python3 tiny.py',
  },
];

test.for(CLIENTS)('$name works through the proxy, with TLS', async ({ name, publish, use }, { skip }) => {
  skip(!hasBubblewrap || spawnSync(name, ['--version']).status !== 0);
  const root = folder(FILES);
  execSync(CERTIFY, { cwd: root, stdio: 'pipe' });
  const [key, cert] = ['key.pem', 'root.pem'].map((file) => fs.readFileSync(`${root}/${file}`));
  const server = https.createServer({ key, cert }, ({ url }, reply) => {
    const file = root + url.replace(/\?.*/, '').replace(/\/$/, '/index.html');
    if (!fs.existsSync(file)) return reply.writeHead(404).end();
    return reply
      .setHeader('content-type', file.endsWith('.html') ? 'text/html' : 'text/plain')
      .end(fs.readFileSync(file));
  });
  const [app, { address }] = [await start(), await serve(server)];
  execSync(`URL=https://${address}; ${publish}`, { cwd: root, stdio: 'pipe' });
  const session = await app.session({ allowed_hosts: [address] });
  session.write('root.pem', cert);
  expect((await runCall(app, session, `URL=https://${address}; ${use}`)).output).toBe(`from ${name}\n`);
});
