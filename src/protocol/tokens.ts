import * as z from 'zod';
import { Label } from './turns.ts';

export const Scope = z.enum(['read', 'steer', 'turns', 'approve', 'files']);
export type Scope = z.infer<typeof Scope>;

const ttl_seconds = z.number().positive().max(315_360_000).optional().describe('By default 86400, a day');

export const CreateSessionToken = z
  .strictObject({ scopes: z.array(Scope), ttl_seconds, sender_id: Label.optional() })
  .meta({ id: 'CreateSessionToken' });
export type CreateSessionToken = z.infer<typeof CreateSessionToken>;

export const CreateServerToken = z
  .strictObject({
    scopes: z.array(z.literal('read', 'a server-wide token can only have the scope "read"')).optional(),
    ttl_seconds,
  })
  .meta({ id: 'CreateServerToken' });
export type CreateServerToken = z.infer<typeof CreateServerToken>;

export const Token = z
  .object({
    id: z.string(),
    token: z.string().describe('Shown this once: only its hash is stored'),
    scopes: z.array(Scope),
    expires_at: z.iso.datetime(),
  })
  .meta({ id: 'Token' });
export type Token = z.infer<typeof Token>;

export const Identity = z
  .object({
    kind: z.enum(['operator', 'server', 'session']),
    session_id: z.string().nullable(),
    scopes: z.array(Scope),
    expires_at: z.iso.datetime().nullable(),
  })
  .meta({ id: 'Identity' });
export type Identity = z.infer<typeof Identity>;
