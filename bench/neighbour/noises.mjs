// What one session can do to a server. `setUp` is not measured, and gives `act`, the noise, which throws if it did not
// happen. One that uses something up also gives `prepare`, which makes that anew for each round.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs/promises';
import http from 'node:http';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import Sqlite from 'better-sqlite3';
import sharp from 'sharp';
import { repeat } from '../measure.mjs';
import { pdfOf } from '../pdf.mjs';
import { check, REFUSALS } from './client.mjs';

const MB = 1e6;
const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

/** Text whose words are, as in a language, a few common ones and many rare ones. */
function prose(length) {
  let text = '';
  while (text.length < length) text += `w${Math.floor(100_000 ** Math.random()).toString(36)} `;
  return text.slice(0, length);
}

/** Grain makes a JPEG as heavy as a camera's: about 2 MB at a width of 2000. */
function photo(width) {
  const noise = { type: 'gaussian', mean: 128, sigma: 30 };
  const create = { width, height: width * 0.75, channels: 3, background: 'grey', noise };
  return sharp({ create }).jpeg({ quality: 92 }).toBuffer();
}

const imageBlock = (jpeg) => ({
  type: 'image',
  source: { type: 'base64', media_type: 'image/jpeg', data: jpeg.toString('base64') },
});

async function sessionWith({ call, session }, count, message) {
  const filled = await session();
  const body = Buffer.from(JSON.stringify(message));
  await repeat(count, () => call('POST', `${filled.route}/messages`, body), 4);
  return filled;
}

const longSession = (client) => sessionWith(client, 2000, { text: prose(50_000) });

const completed = (turn) => check(turn.status === 'completed', `a turn was ${turn.status}: ${turn.error?.code}`);

/** Has the model make `calls` in one reply, and gives them as they stand at the turn's end, or after `seconds`. */
async function callTools({ call, model }, { route }, calls, seconds) {
  model.script = [{ calls }];
  const turn = await call('POST', `${route}/turns?wait=true&timeout=${seconds}`, { text: 'Go on' });
  const made = await repeat(calls.length, async (i) => {
    const { data } = await call('GET', `${route}/tool_calls?turn_id=${turn.id}`);
    check(data.length === calls.length, `${data.length} of ${calls.length} calls were made`);
    return call('GET', `${route}/tool_calls/${data[i].call_id}`);
  });
  if (turn.status === 'running') await call('POST', `${route}/interrupt`, {});
  return made;
}

/** A search must find the needle, be still at work when it is interrupted, or say which limit it met. */
async function grep(client, session, patterns, seconds) {
  const calls = patterns.map((pattern) => ({ name: 'grep', input: { pattern } }));
  for (const { state, outcome, output } of await callTools(client, session, calls, seconds)) {
    const isRight = state === 'running' || (outcome === 'ok' ? /haystack/ : /time|limit|too l|memory/i).test(output);
    check(isRight, `grep gave ${JSON.stringify(output?.slice(0, 80))}`);
  }
}

/** It stands for another machine, so it runs apart from the bench and at a low priority. */
const GIGABYTE_SERVER = `const pieces = Array(1000).fill(Buffer.alloc(${MB}));
  const server = require('http').createServer((_, reply) => require('stream').Readable.from(pieces).pipe(reply));
  server.listen(0, '127.0.0.1', () => console.log(String(server.address().port)));`;

/** A viewer reads for 3 s from a dev server that sends `header`, and then `piece` again and again. */
async function endlessPreview(client, header, piece) {
  const noisy = await client.session();
  const server = `const pieces = Buffer.from(${JSON.stringify(piece)}.repeat(200_000));
    require('net').createServer((socket) => {
      const pour = (error) => error || setImmediate(() => socket.write(pieces, pour));
      socket.on('error', () => {}).once('data', () => socket.write(${JSON.stringify(`HTTP/1.1 200 OK\r\n${header}\r\n`)}, pour));
    }).listen(3000)`;
  await fs.writeFile(path.join(noisy.workdir, 'app.cjs'), server);
  const inputs = [
    { command: 'node app.cjs', background: true },
    { command: 'until : </dev/tcp/127.0.0.1/3000; do sleep 0.1; done' },
  ];
  for (const input of inputs) await callTools(client, noisy, [{ name: 'bash', input }], 30);
  const { url } = await client.call('POST', `${noisy.route}/previews`, { port: 3000 });
  const args = ['-so/dev/null', '-m3', '-w%{size_download}', '--noproxy', '*', url];
  return {
    async act() {
      const { stdout } = await promisify(execFile)('curl', args).catch((timedOut) => timedOut);
      check(Number(stdout) > 100_000, `curl got ${stdout} bytes`);
    },
  };
}

async function fillWithFiles(workdir) {
  await repeat(200, async (i) => {
    const folder = path.join(workdir, `folder-${i}`);
    await fs.mkdir(folder);
    await repeat(100, (k) => fs.writeFile(path.join(folder, `file-${k}`), `${prose(999)}\n`), 4);
  });
}

async function runCommand(client, session, command) {
  client.model.script = [{ calls: [{ name: 'bash', input: { command } }] }];
  const turn = await client.turn(session);
  completed(turn);
  return turn;
}

/** A session of 20,000 files, with a turn that has changed each. */
async function changedSession(client) {
  const session = await client.session();
  await fillWithFiles(session.workdir);
  return { ...session, turn: await runCommand(client, session, 'for file in */*; do echo >> $file; done') };
}

export const NOISES = [
  {
    name: 'paging through 100 photos of 2 MB',
    async setUp(client) {
      const { route } = await sessionWith(client, 100, { content: [imageBlock(await photo(2000))] });
      async function countFrom(query) {
        const { data, next_cursor } = await client.call('GET', `${route}/messages${query}`);
        return data.splice(0).length + (next_cursor ? await countFrom(`?cursor=${next_cursor}`) : 0);
      }
      return { act: async () => check((await countFrom('')) === 100, 'the pages did not hold 100 photos') };
    },
  },
  {
    name: 'a flood of 670 steers of 100 KB',
    async setUp({ session, hold, flood }) {
      const text = prose(100_000);
      return {
        async act() {
          const noisy = await session();
          const finish = await hold(noisy);
          await flood(670, `${noisy.route}/steer`, { text, intent: 'note' });
          completed(await finish());
        },
      };
    },
  },
  {
    name: 'a flood of 100 queued turns of 2 MB',
    async setUp({ call, session, hold, flood }) {
      const text = prose(2 * MB);
      return {
        async act() {
          const noisy = await session();
          await hold(noisy);
          await flood(100, `${noisy.route}/turns`, { text });
          await call('POST', `${noisy.route}/interrupt`, { clear_queue: true });
        },
      };
    },
  },
  {
    name: 'a reply with no end, in pieces of 1 KB',
    async setUp({ model, session, turn }) {
      const text = prose(1000);
      return {
        async act() {
          let written = 0;
          function* endless() {
            for (; ; written += text.length) yield text;
          }
          model.script = [{ texts: endless() }];
          await turn(await session());
          check(written > MB, `the turn ended after ${written} bytes`);
        },
      };
    },
  },
  {
    name: '20 stalled viewers of a 21 MB message',
    async setUp(client) {
      const image = imageBlock(await photo(2000));
      const content = Array(Math.round((21 * MB) / image.source.data.length)).fill(image);
      const noisy = await sessionWith(client, 1, { content });
      return {
        async act() {
          const viewers = await repeat(20, () => client.view(noisy), 20);
          await sleep(1000);
          const [woken, ...others] = viewers.toSorted((a, b) => a.statusCode - b.statusCode);
          for (const viewer of others) viewer.destroy();
          let bytes = 0;
          for await (const chunk of woken) {
            bytes += chunk.length;
            if (bytes >= content.length * image.source.data.length) return;
          }
          throw new Error(`a viewer that read on got ${bytes} bytes`);
        },
      };
    },
  },
  {
    name: '30 stalled uploads of 32 MB of JSON',
    async setUp({ server, session }) {
      const { route } = await session();
      const unfinished = Buffer.from(`{"text":"${prose(MB).repeat(32)}`);
      const headers = { ...server.headers, 'content-length': unfinished.length + 2 };
      function upload() {
        const request = http.request(`${server.url}${route}/messages`, { method: 'POST', headers, agent: false });
        const state = { request };
        request.on('response', ({ statusCode }) => Object.assign(state, { statusCode })).on('error', () => {});
        request.write(unfinished, (error) => Object.assign(state, { isWritten: !error, isOver: true }));
        return state;
      }
      return {
        async act() {
          const uploads = Array.from({ length: 30 }, upload);
          while (!uploads.every(({ isOver, statusCode }) => isOver || statusCode)) await sleep(20);
          await sleep(500);
          const isHeld = uploads.some(({ isWritten, statusCode }) => isWritten && !statusCode);
          const wrong = uploads.find(({ statusCode }) => statusCode && !REFUSALS.includes(statusCode));
          for (const { request } of uploads) request.destroy();
          check(!wrong, `an upload got ${wrong?.statusCode}`);
          check(isHeld, 'no upload was read');
        },
      };
    },
  },
  {
    name: '3 s of `yes` with 10 viewers',
    setUp: async (client) => ({
      async act() {
        const noisy = await client.session();
        const viewers = await repeat(10, () => client.view(noisy));
        const blind = new Set(viewers);
        for (const viewer of viewers)
          viewer.on('data', (chunk) => blind.has(viewer) && chunk.includes('y\\ny\\n') && blind.delete(viewer));
        await callTools(client, noisy, [{ name: 'bash', input: { command: 'timeout 3 yes' } }], 30);
        for (const viewer of viewers) viewer.destroy();
        check(blind.size === 0, `${blind.size} viewers saw no output`);
      },
    }),
  },
  {
    name: 'a download through the proxy',
    async setUp(client) {
      const source = spawn('nice', ['-n10', process.execPath, '-e', GIGABYTE_SERVER], {
        stdio: ['ignore', 'pipe', 'ignore'],
      });
      void client.server.exited.then(() => source.kill());
      const address = `127.0.0.1:${Number((await once(source.stdout, 'data'))[0])}`;
      const noisy = await client.session({ allowed_hosts: [address] });
      const command = `curl -sS --noproxy '' -p -o /dev/null -w '%{size_download}' ${address}`;
      return {
        async act() {
          const [{ output }] = await callTools(client, noisy, [{ name: 'bash', input: { command } }], 60);
          check(Number(output) === 1000 * MB, `curl gave ${output}`);
        },
      };
    },
  },
  { name: 'a download through a preview', setUp: (client) => endlessPreview(client, '', 'x') },
  {
    name: 'a preview that answers in chunks of one byte',
    setUp: (client) => endlessPreview(client, 'transfer-encoding: chunked\r\n', '1\r\nx\r\n'),
  },
  {
    name: '4 slow `grep` patterns at once',
    async setUp(client) {
      const noisy = await client.session();
      // Every pattern matches the last line. Each line before it takes a backtracking engine 2^40 steps.
      await fs.writeFile(path.join(noisy.workdir, 'haystack'), `${`${'a'.repeat(40)}!\n`.repeat(100_000)}aa\n`);
      return { act: () => grep(client, noisy, ['^(a+)+$', '^(a*)*$', '^(a|a)+$', '^(a+a*)+$'], 4) };
    },
  },
  {
    name: '`grep` through a line of 300 MB',
    async setUp(client) {
      const noisy = await client.session();
      await fs.writeFile(path.join(noisy.workdir, 'haystack'), [...Array(300).fill(prose(MB)), '\nneedle\n']);
      return { act: () => grep(client, noisy, ['needle'], 20) };
    },
  },
  {
    name: 'deletes during a backup of 100 MB',
    async setUp(client) {
      await longSession(client);
      const { dataDir } = client.server;
      return {
        async act() {
          // Removing a copy can stall the disk too, so they all stay until the data folder goes.
          const folder = await fs.mkdtemp(path.join(dataDir, 'backup-'));
          const args = [CLI, 'backup', path.join(folder, 'copy.db')];
          const backup = promisify(execFile)(process.execPath, args, { env: { MIDTURN_DATA_DIR: dataDir } });
          let deletes = 0;
          async function deleteMeanwhile() {
            for (; backup.child.exitCode === null && !backup.child.signalCode; await sleep(20)) {
              const isCopying = (await fs.readdir(folder)).some((file) => file.endsWith('.partial'));
              if (!isCopying) continue;
              await client.remove(await sessionWith(client, 1, { text: 'Forget this' }));
              deletes++;
            }
          }
          await Promise.all([backup, deleteMeanwhile()]);
          check(deletes > 0, 'the backup was over before a delete');
        },
      };
    },
  },
  {
    name: 'erasing 4 MB from `recall`',
    settings: () => ({ MIDTURN_PLUGINS: 'recall' }),
    async setUp({ call, model, session, turn, remove }) {
      const settings = { metadata: { memory_scope: 'noisy' } };
      async function isRecalled() {
        let request;
        model.script = [{ arrived: (body) => (request = body) }];
        completed(await turn(await session(settings), 'Where is the zebra?'));
        return request.includes('in the pantry');
      }
      return {
        async prepare() {
          const noisy = await session(settings);
          await repeat(200, () => call('POST', `${noisy.route}/messages`, { text: prose(20_000) }));
          await call('POST', `${noisy.route}/messages`, { text: 'The zebra is in the pantry.' });
          while (!(await isRecalled())) await sleep(100);
          return noisy;
        },
        async act(noisy) {
          await remove(noisy);
          check(!(await isRecalled()), 'the text is still recalled');
        },
      };
    },
  },
  {
    name: 'forking 100 MB of history',
    async setUp(client) {
      const source = await longSession(client);
      const lastOf = async ({ route }) =>
        (await client.call('GET', `${route}/messages?order=desc&limit=1`)).data[0]?.id;
      let fork;
      return {
        prepare: () => fork && client.remove(fork),
        async act() {
          fork = await client.fork(source);
          check((await lastOf(fork)) === (await lastOf(source)), 'the fork is short');
        },
      };
    },
  },
  {
    name: 'deleting 100 MB of history',
    async setUp(client) {
      const source = await longSession(client);
      return { prepare: () => client.fork(source), act: client.remove };
    },
  },
  {
    name: 'overwriting the pieces of deleted rows among 200,000 messages',
    async setUp(client) {
      const source = await sessionWith(client, 2000, { text: prose(500) });
      await repeat(99, () => client.fork(source));
      const sqlite = new Sqlite(path.join(client.server.dataDir, 'midturn.db'), { readonly: true });
      return {
        async act() {
          await client.remove(await client.session());
          // The server sets this again when its pass is over.
          while (!sqlite.pragma('user_version', { simple: true })) await sleep(50);
        },
      };
    },
  },
  {
    name: 'compacting 100 MB of history',
    async setUp(client) {
      const source = await longSession(client);
      return {
        prepare: () => client.fork(source),
        async act({ route }) {
          const before = client.model.bytesRead;
          completed(await client.call('POST', `${route}/compact?wait=true`, {}));
          check(client.model.bytesRead - before >= 100 * MB, 'the model was not sent the whole history');
        },
      };
    },
  },
  {
    name: 'forking 20,000 files',
    async setUp({ session, fork }) {
      const source = await session();
      await fillWithFiles(source.workdir);
      return {
        async act() {
          const { workdir } = await fork(source);
          const counts = await repeat(200, async (i) => (await fs.readdir(path.join(workdir, `folder-${i}`))).length);
          check(workdir !== source.workdir && counts.every((count) => count === 100), 'the files were not copied');
        },
      };
    },
  },
  {
    name: 'the first checkpoint of 20,000 files',
    async setUp(client) {
      const { workdir } = await client.session();
      await fillWithFiles(workdir);
      return {
        async prepare() {
          const session = await client.session();
          await promisify(execFile)('cp', ['-a', `${workdir}/.`, session.workdir]);
          return session;
        },
        async act(session) {
          await runCommand(client, session, 'rm folder-0/file-0');
          check((await client.call('GET', `${session.route}/changes`)).data.length === 1, 'nothing was captured');
        },
      };
    },
  },
  {
    name: 'a rewind of 2,000 checkpointed files, and its undo',
    async setUp(client) {
      const { route, turn } = await changedSession(client);
      const paths = Array.from({ length: 20 }, (_, i) => `folder-${i}`);
      return {
        async act() {
          const { id } = await client.call('POST', `${route}/rewinds`, { turn_id: turn.id, paths });
          const { restored } = await client.call('POST', `${route}/rewinds/${id}/undo`, {});
          check(restored.length === 2000, `${restored.length} files went back`);
        },
      };
    },
  },
  {
    name: 'a diff of 20,000 checkpointed files',
    async setUp(client) {
      const { route } = await changedSession(client);
      return {
        async act() {
          const response = await fetch(`${client.server.url}${route}/diff`, { headers: client.server.headers });
          let bytes = 0;
          for await (const chunk of response.body) bytes += chunk.length;
          check(response.ok && bytes > 20 * MB, `the diff had ${bytes} bytes`);
        },
      };
    },
  },
  {
    name: 'reading a PDF of 2,000 pages, and sending one of 100',
    async setUp(client) {
      const lines = Array.from({ length: 100_000 }, () => prose(100));
      const source = { type: 'base64', media_type: 'application/pdf', data: pdfOf(lines.slice(0, 5000)) };
      const long = Buffer.from(pdfOf(lines), 'base64');
      return {
        async act() {
          const noisy = await client.session();
          await fs.writeFile(path.join(noisy.workdir, 'long.pdf'), long);
          const [{ outcome }] = await callTools(
            client,
            noisy,
            [{ name: 'read', input: { file_path: 'long.pdf' } }],
            60,
          );
          check(outcome === 'ok', `the read was ${outcome}`);
          const content = [{ type: 'document', source }];
          completed(await client.call('POST', `${noisy.route}/turns?wait=true`, { content }));
        },
      };
    },
  },
  {
    name: 'a backlog of 10,000 failing webhooks',
    // The stand-in answers 404 to any other path than its own.
    settings: ({ url }) => ({
      MIDTURN_WEBHOOK_URL: `${url}/hooks`,
      MIDTURN_WEBHOOK_SECRET: `whsec_${btoa('a secret for the benchmark')}`,
      MIDTURN_WEBHOOK_EVENTS: 'turn.ended',
    }),
    async setUp({ server, session, turn }) {
      await repeat(100, () => session().then((noisy) => repeat(100, () => turn(noisy))), 10);
      const metric = async (name) =>
        Number((await server.text('/metrics')).split(`\nmidturn_${name} `)[1].split('\n')[0]);
      const failures = () => metric('webhook_attempts_total{outcome="failed"}');
      return {
        async act() {
          const before = await failures();
          await sleep(8000);
          check((await metric('webhook_backlog')) >= 10_000 && (await failures()) > before, 'no backlog was tried');
        },
      };
    },
  },
  {
    name: 'erasing an owner of 200 sessions and 100 MB',
    async setUp(client) {
      const [message, session] = [{ text: prose(50_000) }, () => client.session({ owner: 'noisy' })];
      return {
        prepare: () => repeat(200, () => sessionWith({ ...client, session }, 10, message)),
        async act() {
          await client.call('DELETE', '/owners/noisy');
          check((await client.call('GET', '/sessions?owner=noisy')).data.length === 0, 'sessions are left');
        },
      };
    },
  },
  {
    name: '2,000 persisted steers in 10 turns',
    setUp: async ({ session, hold, flood }) => ({
      async act() {
        const noisy = await session();
        await repeat(10, async () => {
          const finish = await hold(noisy);
          await flood(200, `${noisy.route}/steer`, { text: prose(100), intent: 'note', persist: true });
          completed(await finish());
        });
      },
    }),
  },
  {
    name: 'one image of 300 KB read 92 times',
    async setUp({ call, model, session, turn }) {
      const jpeg = await photo(780);
      return {
        async act() {
          const noisy = await session();
          await fs.writeFile(path.join(noisy.workdir, 'photo.jpg'), jpeg);
          model.script = Array(92).fill({ calls: [{ name: 'read', input: { file_path: 'photo.jpg' } }] });
          completed(await turn(noisy));
          const { data } = await call('GET', `${noisy.route}/tool_calls`);
          check(data.filter(({ outcome }) => outcome === 'ok').length === 92, 'the image was not read 92 times');
        },
      };
    },
  },
];
