import { randomBytes } from 'node:crypto';
import type { Changed, RequestKey } from '../agent/inputs/command-types.ts';
import type { PreviewRow, TokenRow } from '../db/schema.ts';
import { networkKeyOf } from '../db/views.ts';
import type { Change } from '../db/writes.ts';
import { PROXY_PORT } from '../exec/network/messages.ts';
import { isChildId, newId, rootIdOf } from '../ids.ts';
import { invalid, notFound, onlyForRoot, Refusal } from '../protocol/errors.ts';
import type { CreatePreview } from '../protocol/previews.ts';
import type { ListQuery, Page } from '../protocol/queries.ts';
import { FairSlots } from '../slots.ts';
import { inSeconds, now } from '../time.ts';
import type { Idempotency } from './idempotency.ts';
import type { Queries } from './queries.ts';
import type { Runtime } from './runtime.ts';

const MAX_PREVIEWS = 20;

/** A preview may be ended by the clock, with its token or on another node, so those in use are read again this often. */
const RECHECK_MS = 1000;

/** The addresses at which sessions' dev servers are shown. They are rows, so every node knows them, after a restart too. */
export class Previews {
  readonly #runtime: Runtime;
  readonly #queries: Queries;
  readonly #keys: Idempotency;
  /** A session's previews are made one at a time, so that they can be counted. */
  readonly #creating = new FairSlots({ perKey: 1, total: Number.POSITIVE_INFINITY });
  readonly #visits = new Set<{ label: string; end(): void }>();
  #timer: NodeJS.Timeout | undefined;

  constructor(runtime: Runtime, queries: Queries, keys: Idempotency) {
    this.#runtime = runtime;
    this.#queries = queries;
    this.#keys = keys;
  }

  /** `token` is the scoped token that asks, if it is one. */
  create(session_id: string, fields: CreatePreview, token: TokenRow | undefined, key?: RequestKey): Promise<Changed> {
    const { port, ttl_seconds = 86_400 } = fields;
    const add = async () => {
      await this.#refuseIfUnfit(session_id, port);
      const [id, label, wanted] = [newId('prev'), randomBytes(16).toString('hex'), inSeconds(ttl_seconds)];
      const expires_at = token && token.expires_at < wanted ? token.expires_at : wanted;
      const row = { id, session_id, label, port, token_id: token?.id ?? null, expires_at };
      const keyed: Change[] = key ? [{ type: 'idempotency_key', row: { ...key, resource_id: id } }] : [];
      await this.#runtime.store.commit([{ type: 'preview', row }, ...keyed]);
      return id;
    };
    return this.#keys.once(key, () => this.#creating.run(session_id, add));
  }

  async get(sessionId: string, id: string): Promise<PreviewRow> {
    return (await this.#runtime.store.read.preview(sessionId, id)) ?? notFound('preview', id);
  }

  async list(sessionId: string, query: ListQuery): Promise<Page<PreviewRow>> {
    await this.#queries.settings(sessionId);
    return this.#runtime.store.read.previews(sessionId, query, now());
  }

  async delete(sessionId: string, id: string): Promise<void> {
    const { label } = await this.get(sessionId, id);
    await this.#runtime.store.commit([{ type: 'delete_preview', id }]);
    for (const visit of this.#visits) if (visit.label === label) visit.end();
  }

  /** Returns the preview whose host name has this label, unless it has ended. */
  async find(label: string): Promise<PreviewRow | undefined> {
    return (await this.#runtime.store.read.previewsByLabel([label], now()))[0];
  }

  /** Calls `end` when a preview has ended, unless `signal` aborts first. */
  onEnded({ label }: PreviewRow, signal: AbortSignal, end: () => void): void {
    if (signal.aborted) return;
    const visit = { label, end };
    this.#visits.add(visit);
    this.#timer ??= setInterval(() => this.#recheck().catch(() => undefined), RECHECK_MS).unref();
    signal.addEventListener('abort', () => {
      this.#visits.delete(visit);
      if (this.#visits.size > 0) return;
      clearInterval(this.#timer);
      this.#timer = undefined;
    });
  }

  async #recheck(): Promise<void> {
    const visits = [...this.#visits];
    const rows = await this.#runtime.store.read.previewsByLabel([...new Set(visits.map(({ label }) => label))], now());
    const valid = new Set(rows.map(({ label }) => label));
    for (const visit of visits) if (!valid.has(visit.label) && this.#visits.has(visit)) visit.end();
  }

  async #refuseIfUnfit(sessionId: string, port: number): Promise<void> {
    const { settings, toolbox } = this.#runtime;
    if (isChildId(sessionId)) throw onlyForRoot('have previews', rootIdOf(sessionId));
    if (networkKeyOf(await this.#queries.settings(sessionId), settings) === null || !toolbox.sandboxed) {
      const cause = toolbox.sandboxed ? "This one has the machine's" : 'That needs the sandbox';
      throw new Refusal('preview_unavailable', `Only a session with a network of its own has previews. ${cause}.`);
    }
    if (port === PROXY_PORT) throw invalid(`port: ${port} is the session's proxy. Name the dev server's.`);
    if ((await this.list(sessionId, { limit: MAX_PREVIEWS })).data.length >= MAX_PREVIEWS)
      throw new Refusal('too_many_pending', `A session can have ${MAX_PREVIEWS} previews. Delete one.`);
  }
}
