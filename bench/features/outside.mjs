// The features that reach past the server. Each has `settings` for a server of its own, which point at a `Peer`.
import { EventEmitter, once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { repeat, timed } from '../measure.mjs';
import { frame } from '../model.mjs';
import { check } from '../neighbour/client.mjs';
import { addFiles, GO, SOURCES, script } from './inputs.mjs';

/** Stands in for the Responses API, a receiver of webhooks, a collector of traces and a host of files. */
export class Peer extends EventEmitter {
  deltas = 1;
  #server = http.createServer(async (request, response) => {
    const [, kind, name] = request.url.split('/');
    this.emit(kind, await text(request));
    if (kind === 'responses') this.#reply(response);
    else response.end(kind === 'files' ? SOURCES[name % SOURCES.length] : '');
  });

  async start() {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.host = `127.0.0.1:${this.#server.address().port}`;
    return this;
  }

  close = () => this.#server.close().closeAllConnections();

  #reply(response) {
    const item = { type: 'message', id: 'msg_1', role: 'assistant', content: [] };
    const whole = { ...item, content: [{ type: 'output_text', text: 'word '.repeat(this.deltas) }] };
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.write(frame('response.output_item.added', { output_index: 0, item }));
    const delta = frame('response.output_text.delta', { output_index: 0, item_id: item.id, delta: 'word ' });
    for (let i = 0; i < this.deltas; i++) response.write(delta);
    response.write(frame('response.output_item.done', { output_index: 0, item: whole }));
    response.end(frame('response.completed', { response: { status: 'completed', output: [whole] } }));
  }
}

const DEV_SERVER = `require('http').createServer(({ url }, reply) => reply.end(require('fs').readFileSync('.' + url))).listen(3000)`;

/** Node does not resolve the names under `localhost` as a browser does. */
async function getPreview(url, agent) {
  const [response] = await once(
    http.get(url, { agent, hostname: '127.0.0.1', headers: { host: url.host } }),
    'response',
  );
  return text(response);
}

export const OUTSIDE = [
  {
    name: 'A reply of # deltas from the Responses API',
    size: 500,
    settings: ({ host }) => ({
      MIDTURN_PROVIDER: 'openai-responses',
      MIDTURN_MODEL: 'bench',
      OPENAI_BASE_URL: `http://${host}`,
    }),
    async measure({ session, server, peer, size }) {
      peer.deltas = size;
      const ms = await timed(() => session.say(GO));
      check((await server.text(`/sessions/${session.id}/turns`)).includes('word '.repeat(size)), 'the reply is cut');
      return ms;
    },
  },
  {
    name: 'A command that gets # files through the proxy',
    size: 20,
    settings: ({ host }) => ({ MIDTURN_ALLOWED_HOSTS: host }),
    async measure({ session, model, workdir, peer, size }) {
      script(model, { command: `curl -sS --noproxy '' -o '#1.ts' '${peer.host}/files/[1-${size}]'` });
      const ms = await timed(() => session.say(GO));
      check(fs.readFileSync(`${workdir}/${size}.ts`, 'utf8') === SOURCES[size % SOURCES.length], 'a file is wrong');
      return ms;
    },
  },
  {
    name: 'A new preview, and # files through it',
    size: 50,
    needs: 'preview',
    settings: () => ({}),
    async measure({ session, model, workdir, size }) {
      addFiles(workdir, size);
      fs.writeFileSync(`${workdir}/app.cjs`, DEV_SERVER);
      const serve = { call: { name: 'bash', input: { command: 'node app.cjs', background: true } } };
      script(model, serve, { command: 'until : </dev/tcp/127.0.0.1/3000; do sleep 0.05; done' });
      await session.say(GO);
      const agent = new http.Agent({ keepAlive: true });
      return timed(async () => {
        const { url } = await session.preview(3000);
        const files = await repeat(size, (i) => getPreview(new URL(`${i}.ts`, url), agent), 6);
        check(files.at(-1) === SOURCES[(size - 1) % SOURCES.length], 'a file is wrong');
      }).finally(() => agent.destroy());
    },
  },
  {
    name: '# turns in a row, each until its webhook has come',
    size: 2,
    settings: ({ host }) => ({
      MIDTURN_WEBHOOK_URL: `http://${host}/hooks`,
      MIDTURN_WEBHOOK_SECRET: `whsec_${btoa('a secret for the benchmark')}`,
    }),
    measure({ session, model, peer, size }) {
      script(model);
      return timed(() => repeat(size, () => Promise.all([once(peer, 'hooks'), session.say(GO)])));
    },
  },
  {
    name: '# turns in a row, with traces on',
    size: 2,
    settings: ({ host }) => ({
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `http://${host}/traces`,
      OTEL_BSP_SCHEDULE_DELAY: '100',
    }),
    async measure({ session, model, peer, size }) {
      script(model);
      const exported = once(peer, 'traces');
      return timed(() => repeat(size, () => session.say(GO))).finally(() => exported);
    },
  },
];
