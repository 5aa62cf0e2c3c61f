import v8 from 'node:v8';

/**
 * On a machine with much memory, V8 lets the heap grow to four times what is live before it collects, so most of a
 * busy server's memory would be garbage. This is about what V8 picks for itself on a small one. It sets no limit, so
 * `--max-old-space-size` means what it did.
 */
export function keepHeapCompact(): void {
  const isOperators = process.execArgv.some((flag) => /^--heap.growing.percent/.test(flag));
  if (!isOperators) v8.setFlagsFromString('--heap-growing-percent=40');
}
