// The operator's endpoint, and how Standard Webhooks are posted to it. No error or log line may quote its URL or secret.
import { createHmac } from 'node:crypto';
import { badSetting, type Settings } from '../config.ts';
import { Event } from '../protocol/events.ts';
import { proxiedFetch } from '../providers/transport.ts';

const DEFAULT_EVENTS = ['turn.ended', 'tool.waiting', 'turn.paused'];

const STORED_EVENTS: string[] = Event.options
  .filter(({ shape, description }) => 'created_at' in shape && !description?.startsWith('Live only'))
  .map(({ shape }) => shape.type.value);

const SECRET = /^whsec_([A-Za-z\d+/]+={0,2})$/;
const MIN_KEY_BYTES = 24;

export interface Endpoint {
  readonly events: ReadonlySet<string>;
  /** What no tool may be given. */
  readonly secrets: string[];
  /** Returns the status of the answer, whose body is never read. */
  post(id: string, event: Event, signal: AbortSignal): Promise<number>;
}

/** Returns undefined if webhooks are off, and throws if their settings are bad. */
export function endpointOf({ webhookUrl: url, webhookSecret, webhookEvents }: Settings): Endpoint | undefined {
  if (!url && !webhookSecret && webhookEvents.length === 0) return undefined;
  if (!url || !URL.canParse(url) || !/^https?:/i.test(url))
    throw new Error(
      badSetting('webhookUrl', 'use a URL such as https://example.com/hooks, or no webhook setting at all'),
    );
  if (new URL(url).username || new URL(url).password)
    throw new Error(
      badSetting('webhookUrl', 'leave out the user and password, and have the receiver check signatures'),
    );

  const [, encoded = ''] = SECRET.exec(webhookSecret ?? '') ?? [];
  const key = Buffer.from(encoded, 'base64');
  if (key.length < MIN_KEY_BYTES || encoded.length % 4 !== 0) {
    const advice = `use whsec_ and at least ${MIN_KEY_BYTES} bytes in base64, as in whsec_$(openssl rand -base64 32)`;
    throw new Error(badSetting('webhookSecret', advice));
  }

  const unsendable = webhookEvents.find((type) => !STORED_EVENTS.includes(type));
  if (unsendable) {
    const fault = Event.options.some(({ shape }) => shape.type.value === unsendable) ? 'never stored' : 'not an event';
    throw new Error(badSetting('webhookEvents', `"${unsendable}" is ${fault}. Use ${STORED_EVENTS.join(', ')}`));
  }

  const send = proxiedFetch() ?? fetch;
  return {
    events: new Set(webhookEvents.length > 0 ? webhookEvents : DEFAULT_EVENTS),
    secrets: [encoded],
    async post(id, event, signal) {
      const body = JSON.stringify({
        type: event.type,
        timestamp: 'created_at' in event && event.created_at,
        data: event,
      });
      const timestamp = String(Math.floor(Date.now() / 1000));
      const signature = createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64');
      const headers = {
        'content-type': 'application/json',
        'webhook-id': id,
        'webhook-timestamp': timestamp,
        'webhook-signature': `v1,${signature}`,
      };
      const response = await send(url, { method: 'POST', headers, body, signal, redirect: 'manual' });
      response.body?.cancel().catch(() => undefined);
      return response.status;
    },
  };
}
