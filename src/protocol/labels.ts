import * as z from 'zod';

/** A caller's own name for something. */
export const Label = z.string().max(256);

export const OwnerId = Label.min(1, 'an owner cannot be empty');

export const Sender = Label.optional().describe("Who this comes from. A scoped token's own `sender_id` wins");
