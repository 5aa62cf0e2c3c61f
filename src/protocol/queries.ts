import * as z from 'zod';
import { Message } from './content.ts';
import { OwnerId } from './labels.ts';
import { SessionStatus } from './sessions.ts';

export const BAD_CURSOR = 'pass the next_cursor of the page before';

export const flag = z.stringbool('use true or false').optional();

const cursor = (shape: RegExp) => z.string().regex(shape, BAD_CURSOR).optional();

export const ListQuery = z.object({
  limit: z.coerce
    .number()
    .int()
    .min(1)
    .max(1000)
    .default(100)
    .describe('The most items. A page also ends at 2 MiB, so follow `next_cursor`'),
  cursor: cursor(/^\d{1,15}$/),
  order: z.enum(['asc', 'desc']).optional(),
});
export type ListQuery = z.infer<typeof ListQuery>;

export const SessionsQuery = ListQuery.extend({
  cursor: cursor(/^(\d{1,15}-)?\d{1,15}$/),
  status: SessionStatus.optional(),
  owner: OwnerId.optional(),
  parent: z.string().optional().describe("Lists this session's children, which are otherwise left out"),
  q: z.string().max(1000).optional().describe('Text in the title, in any case, or six or more characters of the id'),
  'metadata.KEY': z.string().optional().describe('The string, number or boolean that `metadata` has under any KEY'),
  sort: z
    .enum(['created_at', 'updated_at'])
    .optional()
    .describe('By `updated_at`, a session that changes between two pages may be missed'),
}).catchall(z.string());
export type SessionsQuery = z.infer<typeof SessionsQuery>;

/** For a list whose cursor is an id. */
export const ByIdQuery = ListQuery.extend({ cursor: cursor(/^\w{1,64}$/) });

export const ServerTokensQuery = ByIdQuery.extend({ owner: OwnerId.optional() });
export type ServerTokensQuery = z.infer<typeof ServerTokensQuery>;

export const CallsQuery = ListQuery.extend({ turn_id: z.string().optional() });
export type CallsQuery = z.infer<typeof CallsQuery>;

export const WaitQuery = z.object({
  wait: flag.describe('Hold the answer until a turn has ended or is waiting, or a steer has settled'),
  timeout: z.coerce
    .number()
    .min(0)
    .max(2_000_000)
    .optional()
    .describe('Seconds after which to answer anyway, with a 200, so check the `status`'),
});
export type WaitQuery = z.infer<typeof WaitQuery>;

const format = z.enum(['sse', 'ndjson']).optional();

export const TurnQuery = WaitQuery.extend({
  stream: flag.describe(
    "Answer with the turn's events, through `turn.ended`. A `format` or `Accept: text/event-stream` implies it",
  ),
  format,
});
export type TurnQuery = z.infer<typeof TurnQuery>;

export const FeedQuery = z.object({ format, token: z.string().optional().describe('A scoped token, for EventSource') });

export const EventsQuery = FeedQuery.extend({
  after: z
    .string()
    .optional()
    .describe(
      'An event id to resume from, or `now`. `Last-Event-ID` wins over it. Prefer an id, since a reconnection ' +
        'before the first event would ask for a later `now`',
    ),
});

export const pageOf = <Item extends z.ZodType>(item: Item) =>
  z.object({ data: z.array(item), next_cursor: z.string().nullable() });

export interface Page<Item> {
  data: Item[];
  next_cursor: string | null;
}

export const MessagePage = pageOf(Message).extend({
  last_event_id: z.string().describe('Where to follow on from: it lies before any message still being written'),
});
export type MessagePage = z.infer<typeof MessagePage>;
