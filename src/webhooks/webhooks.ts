import { randomUUID } from 'node:crypto';
import type { Settings } from '../config.ts';
import type { Journal } from '../db/journal.ts';
import type { WebhookRow } from '../db/schema.ts';
import type { Store } from '../db/store.ts';
import { newId } from '../ids.ts';
import type { Logger } from '../log.ts';
import type { Metrics } from '../metrics.ts';
import type { Event, EventData } from '../protocol/events.ts';
import { inSeconds, now } from '../time.ts';
import type { Endpoint } from './endpoint.ts';
import { RETRY_FOR_MS, timesOf } from './schedule.ts';

const POLL_MS = 1000;
const MAX_ATTEMPTS_AT_ONCE = 32;
const DROPPED_IN_POLL = 20_000;
const DROPPED_IN_COMMIT = 100;
/** The time that a shutdown gives to attempts in flight. One that is cut off is made again. */
const CLOSE_MS = 1000;

interface Options {
  endpoint: Endpoint;
  settings: Pick<Settings, 'maxWebhookBacklog'>;
  store: Store;
  /** Returns undefined if the event's session has been deleted. */
  readEvent(sessionId: string, position: number): Promise<Event | undefined>;
  metrics: Pick<Metrics, 'webhookAttempts' | 'webhooksDropped'>;
  log: Logger;
}

/**
 * Webhooks that have yet to be delivered. Each is a row that names a stored event, and its body is made anew for each
 * attempt, so it can hold nothing that the store does not. Every node sends whichever are due.
 */
export class Webhooks {
  /** As of the last poll, for all nodes together. */
  backlog = 0;
  readonly #options: Options;
  readonly #attempts = new Map<string, { done: Promise<void>; abort: AbortController }>();
  #isOpen = false;
  #poller: NodeJS.Timeout | undefined;
  #isLooking = false;
  #shouldLookAgain = false;

  constructor(options: Options) {
    this.#options = options;
  }

  /** Adds a webhook to its event's commit, if events of that type are wanted. */
  add(journal: Journal, place: Pick<WebhookRow, 'session_id' | 'position'>, event: EventData): void {
    if (!this.#options.endpoint.events.has(event.type)) return;
    const steer_id = 'steer' in event ? event.steer.id : null;
    const times = { created_at: now(), due_at: now() };
    journal.add({
      type: 'webhook',
      row: { id: newId('hook'), ...place, steer_id, ...times, attempts: 0, claim: null },
    });
    journal.afterCommit(() => void this.#sendDue());
  }

  start(): void {
    this.#isOpen = true;
    void this.#poll();
  }

  async close(): Promise<void> {
    this.#isOpen = false;
    clearTimeout(this.#poller);
    const attempts = [...this.#attempts.values()];
    const timer = setTimeout(() => {
      for (const { abort } of attempts) abort.abort();
    }, CLOSE_MS);
    await Promise.all(attempts.map(({ done }) => done));
    clearTimeout(timer);
  }

  async #poll(): Promise<void> {
    // The store has logged any failure.
    await this.#trim().catch(() => undefined);
    await this.#sendDue();
    if (this.#isOpen) this.#poller = setTimeout(() => void this.#poll(), POLL_MS).unref();
  }

  /** Finding the oldest scans the whole backlog, so it is done once for each poll, and only if there are too many. */
  async #trim(): Promise<void> {
    const { store, settings } = this.#options;
    const count = await store.read.webhookCount();
    const isFull = count > settings.maxWebhookBacklog;
    const oldest = isFull ? await store.read.webhooksBeyond(settings.maxWebhookBacklog, DROPPED_IN_POLL) : [];
    this.backlog = count - oldest.length;
    while (oldest.length > 0 && this.#isOpen) await this.#drop(oldest.splice(0, DROPPED_IN_COMMIT), 'backlog_full');
  }

  /** Starts as many attempts as are due and allowed. Calls that come meanwhile share one more look. */
  async #sendDue(): Promise<void> {
    this.#shouldLookAgain = true;
    if (this.#isLooking) return;
    this.#isLooking = true;
    while (this.#shouldLookAgain && this.#hasRoom) {
      this.#shouldLookAgain = false;
      const due = await this.#options.store.read.dueWebhooks(now(), MAX_ATTEMPTS_AT_ONCE).catch(() => []);
      for (const row of due) if (this.#hasRoom && !this.#attempts.has(row.id)) this.#begin(row);
    }
    this.#isLooking = false;
  }

  get #hasRoom(): boolean {
    return this.#isOpen && this.#attempts.size < MAX_ATTEMPTS_AT_ONCE;
  }

  #begin(row: WebhookRow): void {
    const abort = new AbortController();
    const attempt = this.#attempt(row, abort).finally(() => this.#attempts.delete(row.id));
    // If the store has failed, the webhook may still be due, and looking again at once would spin.
    const done = attempt.then(
      () => void this.#sendDue(),
      () => undefined,
    );
    this.#attempts.set(row.id, { done, abort });
  }

  async #attempt(row: WebhookRow, abort: AbortController): Promise<void> {
    const { store, metrics, log } = this.#options;
    const [{ id, session_id, attempts }, claim] = [row, randomUUID()];
    const { timeoutMs, delayMs } = timesOf(attempts);
    // As slices, attempts begin one by one, so a large backlog leaves the event loop to the turns.
    await store.commitSlice([{ type: 'claim_webhook', id, attempts, claim, due_at: inSeconds(delayMs / 1000) }]);
    const timer = setTimeout(() => abort.abort(), timeoutMs);
    const answer = await this.#post(row, claim, abort.signal)
      .catch((error) => (abort.signal.aborted ? 'timeout' : String(error.cause?.code ?? error.code ?? error.name)))
      .finally(() => clearTimeout(timer));
    if (answer === undefined) return;

    const isDelivered = typeof answer === 'number' && answer >= 200 && answer < 300;
    metrics.webhookAttempts.inc({ outcome: isDelivered ? 'delivered' : 'failed' });
    if (isDelivered) return store.commit([{ type: 'delete_webhooks', ids: [id] }]);
    log[attempts === 0 ? 'warn' : 'debug']({ webhook_id: id, session_id, answer }, 'a webhook failed');
    if (answer === 410) return this.#drop([id], 'gone');
    if (Date.now() - Date.parse(row.created_at) > RETRY_FOR_MS && this.#isOpen) return this.#drop([id], 'expired');
  }

  /** Returns the answer's status, or undefined if the webhook is not this node's to send. */
  async #post(row: WebhookRow, claim: string, signal: AbortSignal): Promise<number | undefined> {
    const { store, endpoint, readEvent } = this.#options;
    const event = await readEvent(row.session_id, row.position);
    // The claim is read last, since a delete or a forget in the meantime has removed the row.
    if ((await store.read.webhook(row.id))?.claim !== claim) return undefined;
    if (event) return endpoint.post(row.id, event, signal);
    // A node of the release before deletes sessions and leaves their webhooks.
    await store.commit([{ type: 'delete_webhooks', ids: [row.id] }]);
    return undefined;
  }

  async #drop(ids: string[], reason: 'backlog_full' | 'gone' | 'expired'): Promise<void> {
    const { store, metrics, log } = this.#options;
    await store.commit([{ type: 'delete_webhooks', ids }]);
    metrics.webhooksDropped.inc({ reason }, ids.length);
    log.warn({ webhook_ids: ids, reason }, 'gave up on webhooks');
  }
}
