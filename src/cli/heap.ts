import v8 from 'node:v8';

/** A smaller heap wastes little, and collecting it more often would only make steers wait. */
const LARGE_HEAP = 128 * 2 ** 20;

/**
 * On a machine with much memory, V8 lets the heap grow to four times what is live before it collects, so most of a
 * busy server's memory would be garbage. Once the heap is large, this has it grow about as on a small machine. It sets
 * no limit, so `--max-old-space-size` means what it did.
 */
export function keepHeapCompact(): void {
  if (process.execArgv.some((flag) => /^--heap.growing.percent/.test(flag))) return;
  const timer = setInterval(() => {
    if (v8.getHeapStatistics().used_heap_size < LARGE_HEAP) return;
    v8.setFlagsFromString('--heap-growing-percent=40');
    clearInterval(timer);
  }, 1000).unref();
}
