/** A shorter value, such as "true" or a port, is no secret, and would be found in all kinds of output. */
const MIN_SECRET_LENGTH = 8;

/** A plugin may give a new value to every command. */
const MAX_REMEMBERED = 100;

export type Secrets = readonly (readonly [name: string, value: string])[];

/** The secrets among a command's variables, and then the latest of those that earlier commands were given. */
export function addSecrets(earlier: Secrets, variables: Readonly<Record<string, string>> = {}): Secrets {
  // A value that was read from a file may end in a line break, which the shell drops in many uses of it.
  const trimmed = Object.entries(variables).map(([name, value]) => [name, value.trim()] as const);
  const added = trimmed.filter(([, value]) => value.length >= MIN_SECRET_LENGTH);
  const values = new Set(added.map(([, value]) => value));
  return [...added, ...earlier.filter(([, value]) => !values.has(value)).slice(0, MAX_REMEMBERED)];
}

export const maskSecrets = (secrets: Secrets, text: string): string =>
  new SecretMask(secrets, () => undefined).preview(text);

/** Passes a stream of text on with each variable's value replaced by its name, wherever the stream's chunks end. */
export class SecretMask {
  readonly #secrets: Secrets;
  readonly #pass: (text: string) => void;
  /** The end of the stream so far, held back because a secret may begin there. */
  #held = '';
  /** How much of that is the end of a secret that has been replaced already. */
  #masked = 0;

  constructor(secrets: Secrets, pass: (text: string) => void) {
    this.#secrets = secrets;
    this.#pass = pass;
  }

  write(chunk: string): void {
    const text = this.#held + chunk;
    this.#passUpTo(text, Math.min(text.length, ...this.#secrets.map(([, value]) => startOfUnfinished(value, text))));
  }

  end(): void {
    this.#passUpTo(this.#held, this.#held.length);
  }

  /** Returns what would still be passed on if the stream ended with `rest`. The stream itself goes on unchanged. */
  preview(rest: string): string {
    const parts: string[] = [];
    const copy = new SecretMask(this.#secrets, (part) => parts.push(part));
    copy.#masked = this.#masked;
    copy.#passUpTo(this.#held + rest, this.#held.length + rest.length);
    return parts.join('');
  }

  /** Secrets that overlap are replaced as one, so no part of either shows. */
  #passUpTo(text: string, end: number): void {
    const found = this.#secrets.flatMap(([name, value]) =>
      startsOf(value, text, end).map((start) => ({ name, start, after: start + value.length })),
    );
    let [safe, position] = ['', this.#masked];
    for (const { name, start, after } of found.sort((a, b) => a.start - b.start || b.after - a.after)) {
      if (start >= position) safe += `${text.slice(position, start)}[value of $${name}]`;
      position = Math.max(position, after);
    }
    safe += text.slice(position, end);
    this.#held = text.slice(end);
    this.#masked = Math.max(0, position - end);
    if (safe) this.#pass(safe);
  }
}

function startsOf(secret: string, text: string, before: number): number[] {
  const starts: number[] = [];
  for (let at = text.indexOf(secret); at >= 0 && at < before; at = text.indexOf(secret, at + 1)) starts.push(at);
  return starts;
}

/** The first position from which the rest of a text is the beginning of a secret, or else the text's end. */
function startOfUnfinished(secret: string, text: string): number {
  let at = Math.max(0, text.length - secret.length + 1);
  while (!secret.startsWith(text.slice(at))) at++;
  return at;
}
