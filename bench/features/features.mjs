// Each feature has a usual `size`, and the part of an interface that it `needs`. `measure` gives the milliseconds
// that its user waits, and throws if the work was not done.
import fs from 'node:fs';
import { gate, repeat, timed } from '../measure.mjs';
import { check } from '../neighbour/client.mjs';
import { pdfOf } from '../pdf.mjs';
import { addFiles, GO, LINES, SOURCES, script } from './inputs.mjs';

const CHANGE_ALL = { command: "sed -i '1i // changed' *.ts" };

const checkUnchanged = (workdir) => check(fs.readFileSync(`${workdir}/0.ts`, 'utf8') === SOURCES[0], 'no rewind');

export const FEATURES = [
  {
    name: 'A reply of # deltas',
    size: 500,
    measure({ session, model, size }) {
      script(model, { deltas: size });
      return timed(() => session.say(GO));
    },
  },
  {
    name: 'A search, a read and an edit in # lines',
    size: 500,
    async measure({ session, model, workdir, size }) {
      const file_path = `${workdir}/long.ts`;
      fs.writeFileSync(file_path, ['// before', ...LINES.slice(0, size)].join('\n'));
      script(
        model,
        { call: { name: 'grep', input: { pattern: 'export' } } },
        { call: { name: 'read', input: { file_path } } },
        { call: { name: 'edit', input: { file_path, old_string: '// before\n', new_string: '// after\n' } } },
      );
      const ms = await timed(() => session.say(GO));
      check(fs.readFileSync(file_path, 'utf8').startsWith('// after'), 'the file was not edited');
      return ms;
    },
  },
  {
    name: 'A prompt with a PDF of # pages',
    size: 10,
    async measure({ session, model, size }) {
      const [requests, pdf] = [script(model), pdfOf(LINES.slice(0, 50 * size))];
      const ms = await timed(() => session.say({ ...GO, pdf }));
      check(requests[0].length > pdf.length / 2, 'the model did not get the PDF');
      return ms;
    },
  },
  {
    name: 'A command that changes # files, and its diff',
    size: 20,
    needs: 'diff',
    measure({ session, model, workdir, size }) {
      addFiles(workdir, size);
      script(model, CHANGE_ALL);
      return timed(async () => {
        await session.say(GO);
        check((await session.diff()).split('// changed').length > size, 'the diff lacks files');
      });
    },
  },
  {
    name: 'A rewind of # files',
    size: 20,
    needs: 'rewind',
    async measure({ session, model, workdir, size }) {
      addFiles(workdir, size);
      script(model, CHANGE_ALL);
      await session.say(GO);
      return timed(() => session.rewind()).finally(() => checkUnchanged(workdir));
    },
  },
  {
    name: 'A fork of # files, as they were a turn ago',
    size: 20,
    needs: 'fork',
    async measure({ session, model, workdir, size }) {
      addFiles(workdir, size);
      script(model, { command: 'true' }, {}, CHANGE_ALL);
      const first = await session.say(GO);
      await session.say(GO);
      const began = performance.now();
      const fork = await session.fork(first);
      const ms = performance.now() - began;
      checkUnchanged(fork.workdir);
      return ms;
    },
  },
  {
    name: 'A steer that undoes # files, until the model has it',
    size: 20,
    needs: 'steer',
    async measure({ session, model, workdir, size }) {
      const [changed, steered, hold] = [gate(), gate(), gate()];
      addFiles(workdir, size);
      script(model, CHANGE_ALL, { arrived: changed.open, hold }, { arrived: steered.open });
      const turn = session.say(GO);
      await changed;
      const began = performance.now();
      const sent = session.steer({ text: 'Not those', intent: 'redirect', undo_from_step: 1 });
      await Promise.race([steered, sent.then(() => steered)]);
      const ms = performance.now() - began;
      hold.open();
      await Promise.all([turn, sent]);
      checkUnchanged(workdir);
      return ms;
    },
  },
  {
    name: 'A turn with # sub-agents',
    size: 2,
    async measure({ session, model, size }) {
      const requests = script(model, { calls: Array(size).fill({ name: 'task', input: { prompt: 'Look around' } }) });
      const ms = await timed(() => session.say(GO));
      check(requests.length === size + 2, `the model got ${requests.length} requests`);
      return ms;
    },
  },
  {
    name: 'A turn with # questions, each answered at once',
    size: 2,
    async measure({ session, model, size }) {
      const requests = script(
        model,
        ...Array(size).fill({ call: { name: 'ask_user', input: { question: 'Which?' } } }),
      );
      const ms = await timed(async () => {
        await session.say(GO);
        for (let i = 1; i <= size; i++) await session.answer(`answer ${i}`);
      });
      check(requests.at(-1).includes(`answer ${size}`), 'the last answer did not reach the model');
      return ms;
    },
  },
  {
    name: 'A plan of # steps, updated after each',
    size: 3,
    async measure({ session, model, size }) {
      const planAt = (done) => ({
        steps: Array.from({ length: size }, (_, i) => ({
          text: `Step ${i}`,
          status: i > done ? 'pending' : 'completed',
        })),
      });
      const calls = Array.from({ length: size }, (_, i) => ({ call: { name: 'plan', input: planAt(i) } }));
      const requests = script(model, ...calls);
      const ms = await timed(() => session.say(GO));
      check(requests.length === size + 1 && !requests.at(-1).includes('"is_error":true'), 'a plan was refused');
      return ms;
    },
  },
  {
    name: 'Erasing an owner of # sessions',
    size: 10,
    needs: 'erase',
    async measure({ session, server, size }) {
      script(server.model);
      await repeat(size, async () => server.turn((await server.call('/sessions', { owner: 'ada' })).id), 4);
      const ms = await timed(() => session.erase('ada'));
      check((await server.call('/sessions?owner=ada')).data.length === 0, 'sessions are left');
      return ms;
    },
  },
  {
    name: 'Typed output of # rows',
    size: 200,
    needs: 'takesSchema',
    async measure({ session, model, size }) {
      const objectOf = (properties) => ({ type: 'object', properties, required: Object.keys(properties) });
      const items = objectOf({ line: { type: 'integer' }, text: { type: 'string' } });
      const rows = LINES.slice(0, size).map((text, line) => ({ line, text }));
      const requests = script(model, { deltas: 1, text: JSON.stringify({ rows }) });
      const ms = await timed(() => session.say({ ...GO, output_schema: objectOf({ rows: { type: 'array', items } }) }));
      check(requests.length === 1, 'the output was not taken');
      return ms;
    },
  },
];
