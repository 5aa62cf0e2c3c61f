import { randomBytes } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import { type Post, Receiver } from '../support/receiver.ts';

export const newSecret = (bytes = 32) => `whsec_${randomBytes(bytes).toString('base64')}`;

export const idOf = ({ headers }: Post) => headers['webhook-id'];

/** A receiver, the settings that lead to it, and a reader of its posts that checks their signatures. */
export async function startReceiver() {
  const [receiver, secret] = [await Receiver.start(), newSecret()];
  const options = { webhookUrl: `${receiver.url}/in`, webhookSecret: secret };
  const variables = { MIDTURN_WEBHOOK_URL: options.webhookUrl, MIDTURN_WEBHOOK_SECRET: secret };
  const verified = ({ body, headers }: Post) => new Webhook(secret).verify(body, headers);
  const answerWith = (status: number, headers = {}) => {
    receiver.answer = (response) => response.writeHead(status, headers).end();
  };
  const neverAnswer = () => {
    receiver.answer = () => undefined;
  };
  return { receiver, secret, options, variables, verified, answerWith, neverAnswer };
}
