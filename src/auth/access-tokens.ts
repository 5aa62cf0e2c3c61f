import { randomBytes } from 'node:crypto';
import type { TokenRow } from '../db/schema.ts';
import type { Store } from '../db/store.ts';
import type { Change } from '../db/writes.ts';
import { digest, isSameDigest, newId } from '../ids.ts';
import { notFound } from '../protocol/errors.ts';
import type { Page, ServerTokensQuery } from '../protocol/queries.ts';
import { type CreateServerToken, type ListedToken, Scope, type Token } from '../protocol/tokens.ts';
import { inSeconds, MAX_DELAY_MS, now } from '../time.ts';

export const newSecret = (): string => `mt_${randomBytes(32).toString('base64url')}`;

/** Whoever a request comes from: the operator, or the holder of a scoped token. */
export type Bearer = 'operator' | TokenRow;

export class AccessTokens {
  readonly #store: Store;
  readonly #operator: string;
  readonly #onRevoked: (() => Promise<void>) | undefined;
  #onStarted = (_record: Change) => {};
  /**
   * No scoped token is made or accepted before `start` has ended those of an earlier operator's token. Gives the change
   * that records the current one.
   */
  readonly #started = new Promise<Change>((resolve) => {
    this.#onStarted = resolve;
  });
  /** How to end each stream or wait that is open on a scoped token. */
  readonly #connections = new Set<{ id: string; end(): void }>();

  constructor(store: Store, operatorToken: string, onRevoked?: () => Promise<void>) {
    this.#onRevoked = onRevoked;
    this.#store = store;
    this.#operator = digest(operatorToken);
  }

  /** Ends every scoped token if the operator's has been replaced, since whoever had the old one could make them. */
  async start(): Promise<void> {
    const known = await this.#store.read.operatorToken();
    const salt = known?.salt ?? newSecret();
    const row = { id: 1, salt, digest: digest(salt + this.#operator) };
    const record = { type: 'operator_token', row } as const;
    // A first start has nothing to end, and need not wait for the disk: each new token is stored with the record.
    if (!known) this.#store.commit([record]).catch(() => undefined);
    else if (row.digest !== known.digest) await this.#store.commit([record, { type: 'delete_all_tokens' }]);
    this.#onStarted(record);
  }

  async identify(secret: string): Promise<Bearer | undefined> {
    const hash = digest(secret);
    if (isSameDigest(hash, this.#operator)) return 'operator';
    await this.#started;
    const row = await this.#store.read.token(hash);
    return row && row.expires_at > now() ? row : undefined;
  }

  /** Whether a text is the operator's token, or has the form of a scoped one, valid or not. */
  isSecret(text: string): boolean {
    return /^mt_[\w-]{43}$/.test(text) || isSameDigest(digest(text), this.#operator);
  }

  async mint(session_id: string | null, fields: CreateServerToken): Promise<Token> {
    const { label = null, sender_id = null, owner = null, session = null, ttl_seconds = 86_400 } = fields;
    const scopes = Scope.options.filter((scope) => scope === 'read' || fields.scopes?.includes(scope));
    const [id, token, expires_at] = [newId('tok'), newSecret(), inSeconds(ttl_seconds)];
    const listed = { id, label, sender_id, session_id, owner, scopes, session, expires_at };
    await this.#store.commit([await this.#started, { type: 'token', row: { ...listed, hash: digest(token) } }]);
    // If the session was deleted first, nobody learns the secret. If it is deleted later, the token goes with it.
    if (session_id && !(await this.#store.read.session(session_id))) notFound('session', session_id);
    return { ...listed, token };
  }

  /** Lists the valid tokens of a session, or with null the server-wide and owners' tokens. */
  async list(sessionId: string | null, query: ServerTokensQuery): Promise<Page<ListedToken>> {
    const page = await this.#store.read.tokens(sessionId, query, now());
    return { ...page, data: page.data.map(({ hash: _, ...listed }) => listed) };
  }

  async revoke(sessionId: string | null, id: string): Promise<void> {
    if ((await this.#store.read.tokensById([id]))[0]?.session_id !== sessionId) notFound('token', id);
    await this.#store.commit([{ type: 'delete_token', id }]);
    for (const connection of this.#connections) if (connection.id === id) connection.end();
    await this.#onRevoked?.();
  }

  /** Ends the streams and waits, on every node, of the tokens that a commit has just deleted. */
  async endRevoked(): Promise<void> {
    await this.recheck();
    await this.#onRevoked?.();
  }

  /** Ends the streams and waits, by default any, whose token is no longer in the store. */
  async recheck(connections = [...this.#connections]): Promise<void> {
    if (connections.length === 0) return;
    const rows = await this.#store.read.tokensById([...new Set(connections.map(({ id }) => id))]);
    const valid = new Set(rows.map(({ id }) => id));
    for (const connection of connections)
      if (!valid.has(connection.id) && this.#connections.has(connection)) connection.end();
  }

  /** Calls `end` when the bearer's token is revoked or expires, unless the returned function is called first. */
  onInvalid(bearer: Bearer | undefined, end: () => void): () => void {
    if (typeof bearer !== 'object') return () => undefined;
    const connection = { id: bearer.id, end };
    let timer: NodeJS.Timeout;
    const arm = () => {
      const left = Date.parse(bearer.expires_at) - Date.now();
      timer = setTimeout(left > MAX_DELAY_MS ? arm : end, Math.max(0, Math.min(left + 1, MAX_DELAY_MS)));
    };
    arm();
    this.#connections.add(connection);
    // The token may have been revoked while its request was read. If the store fails, a node will `recheck` later.
    this.recheck([connection]).catch(() => this.#onRevoked || end());
    return () => {
      clearTimeout(timer);
      this.#connections.delete(connection);
    };
  }
}
