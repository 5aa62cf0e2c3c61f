// What the server and the parser say to each other. The parser's argument is a `ParseRequest`, its input is the PDF as
// base64 with a NUL after it, and each line of its output is a `ParseEvent`.

export interface ParseRequest {
  /** The first and the last page, counted from 1. */
  first: number;
  last: number;
  /** The parser stops after the page that passes this many characters, and gives one more than that of any page. */
  maxLength: number;
  maxMemoryBytes: number;
}

export type ParseEvent =
  | { type: 'opened'; pageCount: number }
  /** `text` is null for a page that is damaged. */
  | { type: 'page'; text: string | null }
  | { type: 'unknown_encoding' }
  | { type: 'failed'; cause: string };
