import * as z from 'zod';
import { Label, OwnerId } from './labels.ts';
import { CreateSession } from './sessions.ts';

export const Scope = z.enum(['read', 'steer', 'turns', 'approve', 'files', 'sessions']).meta({ id: 'Scope' });
export type Scope = z.infer<typeof Scope>;

export const OwnerSettings = CreateSession.omit({ owner: true }).meta({ id: 'OwnerSettings' });
export type OwnerSettings = z.infer<typeof OwnerSettings>;

const common = {
  ttl_seconds: z.number().positive().max(315_360_000).optional().describe('By default 86400, a day'),
  label: Label.optional().describe('Tells it apart in lists'),
  sender_id: Label.optional().describe('Who its turns, steers and approvals come from'),
};

export const CreateSessionToken = z
  .strictObject({ scopes: z.array(Scope), ...common })
  .refine(({ scopes }) => !scopes.includes('sessions'), {
    path: ['scopes'],
    error: `"sessions" is for an owner's token, which POST /tokens makes`,
  })
  .meta({ id: 'CreateSessionToken' });
export type CreateSessionToken = z.infer<typeof CreateSessionToken>;

export const CreateServerToken = z
  .strictObject({
    owner: OwnerId.optional().describe("It reaches this owner's sessions alone. Without one, it reads all"),
    scopes: z.array(Scope).optional().describe('With `sessions`, it creates sessions with the settings in `session`'),
    session: OwnerSettings.optional(),
    ...common,
  })
  .refine(({ owner, scopes = [] }) => owner !== undefined || scopes.every((scope) => scope === 'read'), {
    path: ['scopes'],
    error: 'a server-wide token can only have the scope "read". Give it an owner',
  })
  .refine(({ session, scopes }) => !session || scopes?.includes('sessions'), {
    path: ['session'],
    error: 'these settings are for the sessions that the token creates, so give it the scope "sessions"',
  })
  .meta({ id: 'CreateServerToken' });
export type CreateServerToken = z.infer<typeof CreateServerToken>;

const reach = { session_id: z.string().nullable(), owner: z.string().nullable(), scopes: z.array(Scope) };

export const ListedToken = z
  .object({
    id: z.string(),
    label: z.string().nullable(),
    sender_id: z.string().nullable(),
    ...reach,
    session: OwnerSettings.nullable(),
    expires_at: z.iso.datetime(),
  })
  .meta({ id: 'ListedToken' });
export type ListedToken = z.infer<typeof ListedToken>;

export const Token = z
  .object({ ...ListedToken.shape, token: z.string().describe('Shown this once: only its hash is stored') })
  .meta({ id: 'Token' });
export type Token = z.infer<typeof Token>;

export const Identity = z
  .object({
    kind: z.enum(['operator', 'server', 'owner', 'session']),
    ...reach,
    expires_at: z.iso.datetime().nullable(),
  })
  .meta({ id: 'Identity' });
export type Identity = z.infer<typeof Identity>;
