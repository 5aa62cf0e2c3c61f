// The SDK sends the same request to retry a message whose reply was lost, and to ask for another reply. What tells them
// apart is whether the turn's end has been streamed. That is not stored: a node that does not know of it streams the
// same reply again, which repeats no work.
const MAX_TURNS = 10_000;

const turnIds = new Set<string | undefined>();

export const wasShown = (turnId: string): boolean => turnIds.has(turnId);

export function markShown(turnId: string): void {
  turnIds.add(turnId);
  if (turnIds.size > MAX_TURNS) turnIds.delete(turnIds.values().next().value);
}
