import * as z from 'zod';
import { Event } from './events.ts';

export const WebhookBody = z
  .object({ type: z.string().describe("The event's"), timestamp: z.iso.datetime(), data: Event })
  .meta({ id: 'WebhookBody' });
