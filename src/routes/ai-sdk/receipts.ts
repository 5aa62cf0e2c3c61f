import type { Event } from '../../protocol/events.ts';
import type { Relay, Steer } from '../../protocol/steers.ts';

/** The latest receipt of each of a turn's steers, with what its children have reported since. */
export class Receipts {
  readonly #steers = new Map<string | undefined, Steer>();

  get(steerId: string | undefined): Steer | undefined {
    return this.#steers.get(steerId);
  }

  /** Returns the receipt that the event has changed, if there is one. */
  take(event: Event): Steer | undefined {
    const steer =
      'steer' in event
        ? event.steer
        : event.type === 'relay.updated' && withRelay(this.get(event.steer_id), event.relay);
    if (!steer) return undefined;
    this.#steers.set(steer.id, { ...steer, content: null });
    return steer;
  }
}

function withRelay(steer: Steer | undefined, relay: Relay): Steer | undefined {
  const relays = new Map([...(steer?.relays ?? []), relay].map((each) => [each.session_id, each]));
  return steer && { ...steer, relays: [...relays.values()] };
}
