import { RequestError } from '@agentclientprotocol/sdk';
import { messageOf } from '../../protocol/text.ts';
import { MidturnError } from '../client.ts';
import { describeError } from '../error.ts';

export const NOT_FOUND = -32002;
const INVALID_PARAMS = -32602;
export const FAILED = -32603;

/** `unauthorized` is not ACP's "authentication required", which has an editor offer a login that does not exist. */
const CODES: Partial<Record<MidturnError['code'], number>> = {
  not_found: NOT_FOUND,
  invalid_request: INVALID_PARAMS,
  too_large: INVALID_PARAMS,
};

const ADVICE: Partial<Record<MidturnError['code'], string>> = {
  unreachable: "Start it with `midturn serve`, or set MIDTURN_URL in the editor's settings for this agent.",
  unauthorized: "Set MIDTURN_TOKEN in the editor's settings for this agent.",
};

/** Puts a failure's words in the error's `message`, which editors show. The SDK would say only "Internal error". */
export async function withReadableErrors<Result>(work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof RequestError) throw error;
    if (!(error instanceof MidturnError)) throw new RequestError(FAILED, messageOf(error));
    const { code } = error;
    throw new RequestError(CODES[code] ?? FAILED, [describeError(error), ADVICE[code]].filter(Boolean).join('\n'), {
      code,
    });
  }
}

export function refuse(why: string): never {
  throw new RequestError(INVALID_PARAMS, why);
}
