/** The milliseconds that a `Retry-After` header asks for, whether it has seconds or a date. */
export function parseRetryAfter(header: string | null | undefined): number | undefined {
  const ms = /^\d+(\.\d+)?$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return ms >= 0 ? ms : undefined;
}
