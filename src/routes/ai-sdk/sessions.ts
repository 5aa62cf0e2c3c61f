// Which session a chat's id means. A client's own id is an idempotency key of `create` that lasts as long as its session.

import { NEVER } from '../../db/schema.ts';
import { digest } from '../../ids.ts';
import { Refusal } from '../../protocol/errors.ts';
import type { RequestKey } from '../../sessions/service.ts';
import { may, ownerOf, permit } from '../auth.ts';
import { settingsFor } from '../resources/sessions.ts';
import type { ApiRequest } from '../route.ts';

type Caller = Pick<ApiRequest, 'sessions' | 'bearer'>;

/** The id of a session, or else the key under which to make one. */
type Found = { id: string; key?: undefined } | { id?: undefined; key: RequestKey };

/** Refuses a session that the caller may not read. */
export async function findSession({ sessions, bearer }: Caller, chatId: string): Promise<Found> {
  const found = chatId.startsWith('ses_') ? { id: chatId } : await lookUp({ sessions, bearer }, chatId);
  if (found.id) await permit(sessions, bearer, 'read', found.id);
  return found;
}

export async function findOrCreateSession(caller: Caller, chatId: string): Promise<string> {
  const { id, key } = await findSession(caller, chatId);
  if (id) return id;
  const { sessions, bearer } = caller;
  if (!may(bearer, 'sessions'))
    throw new Refusal('not_found', 'There is no such chat, and to start one this token needs the scope "sessions".');
  await permit(sessions, bearer, may(bearer, 'steer') ? 'steer' : 'turns');
  // A person is there to answer. An owner's token brings its own settings.
  const settings = settingsFor(caller, bearer === 'operator' ? { questions: true } : {});
  return (await sessions.create(settings, key)).id;
}

/**
 * A key is deleted with its session, unless an earlier release did the deleting. That release kept the key, and stored
 * the chat's next session under one that follows from it. No migration can join the two, since the chat's id is not stored.
 */
async function lookUp({ sessions, bearer }: Caller, chatId: string): Promise<Found> {
  for (let deleted = ''; ; ) {
    const key = digest(JSON.stringify({ chat: chatId, owner: ownerOf(bearer), deleted }));
    const id = await sessions.read.madeWith(key);
    if (id === undefined) return { key: { key, body: '', expires_at: NEVER } };
    if (await sessions.read.exists(id)) return { id };
    // The session may have been deleted since the key was read, and the key with it.
    if ((await sessions.read.madeWith(key)) === id) deleted = id;
  }
}
