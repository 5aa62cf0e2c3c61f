import * as z from 'zod';

const port = z.int().min(1).max(65_535).describe("The dev server's port on the session's own loopback");

export const CreatePreview = z
  .strictObject({
    port,
    ttl_seconds: z
      .number()
      .positive()
      .max(2_592_000)
      .optional()
      .describe('By default 86400, a day. A preview also ends with the scoped token that made it'),
  })
  .meta({ id: 'CreatePreview' });
export type CreatePreview = z.infer<typeof CreatePreview>;

export const Preview = z
  .object({
    id: z.string(),
    url: z.string().describe('Its host name is the secret: whoever has it can use the dev server'),
    port,
    expires_at: z.iso.datetime(),
  })
  .meta({ id: 'Preview' });
export type Preview = z.infer<typeof Preview>;
