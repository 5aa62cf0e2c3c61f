import { type Intent, Midturn, MidturnError } from '../client.ts';
import { isSettled, receiptOf } from '../steers.ts';
import { escapeControlCodes } from './text.ts';

interface Options {
  url: string;
  token: string;
  sessionId: string;
  text: string;
  intent?: Intent;
  persist?: boolean;
}

type Streams = Record<'stdout' | 'stderr', { write(text: string): unknown }>;

/** Sends one steer and prints its receipt as it settles. The exit code is 0 if it was delivered or promoted. */
export async function steerOnce(options: Options, { stdout, stderr }: Streams = process): Promise<number> {
  const { url, token, sessionId, text, intent, persist } = options;
  const midturn = new Midturn({ url, token });
  try {
    // A wrong address is reported at once. Only a server that has answered is worth waiting for.
    await new Midturn({ url, token, retries: 0 }).getSession(sessionId);
    let steer = await midturn.steer(sessionId, { text, intent, persist });
    const print = () => stdout.write(escapeControlCodes(`${steer.id} ${receiptOf(steer)}\n`));
    print();
    if (!isSettled(steer)) {
      steer = await midturn.waitForSteer(sessionId, steer.id);
      print();
    }
    return steer.status === 'delivered' || steer.status === 'promoted' ? 0 : 1;
  } catch (error) {
    if (!(error instanceof MidturnError)) throw error;
    stderr.write(escapeControlCodes(`${error.message}\n`));
    return 1;
  }
}
