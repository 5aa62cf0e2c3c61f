import type { Readable, Writable } from 'node:stream';

type HeaderFields = Record<string, string>;

/**
 * What differs between a request on Midturn's own socket (`listen.ts`) and one that another server passes on
 * (`mount.ts`). All else comes from the standard Request, whose signal says that the client has left.
 */
export interface Connection {
  /** The request came after the server had closed. */
  readonly isLate: boolean;
  /** Another server has passed the request on, and this one has no port. */
  readonly isMounted: boolean;
  /** Adds a header to the response, whichever that turns out to be. */
  setHeader(name: string, value: string): void;
  body(): Readable;
  /**
   * Starts a response whose body is what is written to `out`, which closes when the client leaves.
   * `middleware` has the headers that a response misses if it is sent before it is returned.
   */
  openStream(headers: HeaderFields, middleware: HeaderFields): { out: Writable; response: Response };
}

export type Handler = (request: Request, connection: Connection) => Response | Promise<Response>;

/** How long the last frames and answers get to leave, once streams have been ended. */
export const FLUSH_MS = 1000;

export const SHUT_DOWN = 'The server has shut down. Try again shortly.';

/** The protocol to which a connection is upgraded when a node carries a preview's bytes for another. */
export const TUNNEL = 'midturn-tunnel';
