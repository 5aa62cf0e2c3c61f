// Files that an operator writes in an editor.
import fs from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { type ParseError, parse, printParseErrorCode } from 'jsonc-parser';

/** Reads UTF-8, or UTF-16 that says so with a byte-order mark. */
export function readText(file: string): string {
  if (!fs.existsSync(file)) throw new Error(`the file ${file} does not exist`);
  const text = legacyHookDecode(fs.readFileSync(file));
  if (/[\0\ufffd]/.test(text))
    throw new Error('it is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8');
  return text;
}

/** Editors allow comments and trailing commas in such files. */
export function readJson(file: string): unknown {
  const text = readText(file);
  const errors: ParseError[] = [];
  const document: unknown = parse(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first) return document;
  const lines = text.slice(0, first.offset).split(/\r\n?|\n/);
  const place = `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
  throw new Error(`it is not valid JSON (${printParseErrorCode(first.error)} at ${place})`);
}
