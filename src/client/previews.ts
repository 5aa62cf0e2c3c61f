import type { Midturn } from './client.ts';

/** The address of a dev server on one of a session's ports. A preview that is open already is used again. */
export async function linkToPreview(
  midturn: Midturn,
  sessionId: string,
  port: number,
  options?: { signal: AbortSignal },
): Promise<string> {
  const open = (await midturn.listPreviews(sessionId, options)).data.find((preview) => preview.port === port);
  return (open ?? (await midturn.createPreview(sessionId, { port }, options))).url;
}
