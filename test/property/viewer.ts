// A client that follows one session through failed commits and restarts, and what it can tell from the events so far.
import assert from 'node:assert/strict';
import type { App } from '../support/app.ts';
import { EventStream } from '../support/stream.ts';

export class Viewer {
  /** Each is resumed from the last id of those before. */
  readonly #streams: EventStream[] = [];
  #isFollowing = false;
  isConnected = false;

  get events() {
    return this.#streams.flatMap(({ events }) => events);
  }

  /** Resolves after `leave()`. A failed commit ends the stream, and may refuse the next. */
  async follow(app: App, sessionPath: string, onChange: () => void): Promise<void> {
    this.#isFollowing = true;
    while (this.#isFollowing) {
      const abort = new AbortController();
      const headers = { 'last-event-id': this.events.findLast(({ $id }) => $id)?.$id ?? '0' };
      const response = await app.fetch('GET', `${sessionPath}/events`, undefined, { headers, signal: abort.signal });
      if (response.status !== 200) {
        assert.equal(response.status, 503, await response.text());
        continue;
      }
      const stream = new EventStream(response, abort);
      stream.onChange = onChange;
      this.#streams.push(stream);
      this.isConnected = true;
      if (!this.#isFollowing) stream.close();
      onChange();
      await stream.ended;
    }
  }

  reconnect(): void {
    this.isConnected = false;
    this.#streams.at(-1)?.close();
  }

  leave(): void {
    this.#isFollowing = false;
    this.reconnect();
  }

  of(type: string) {
    return this.events.filter((event) => event.type === type);
  }

  get isPaused(): boolean {
    return this.events.findLast(({ turn }) => turn?.started_at)?.turn.status === 'paused';
  }

  get jobs() {
    return this.of('job.started').map(({ job }) => job);
  }

  get runningJobs() {
    const ended = this.of('job.ended').map(({ job }) => job.id);
    return this.jobs.filter(({ id }) => !ended.includes(id));
  }

  /** The last event of the call that is under way, if there is one. No two calls here run together. */
  get openCall() {
    const last = this.events.findLast(({ type }) => ['tool.started', 'tool.waiting', 'tool.finished'].includes(type));
    return last?.type === 'tool.finished' ? undefined : last;
  }

  /** The running job that the model's `job` tool is waiting for. */
  get awaitedJob() {
    const { name, input } = this.openCall ?? {};
    const waits = name === 'job' && input.action === 'wait' && input.timeout_ms === undefined;
    return waits ? this.runningJobs.find(({ id }) => id === input.id) : undefined;
  }
}
