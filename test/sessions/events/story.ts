// Comparing streams whose deltas may have been merged in different ways.

/** The events that have an id, with neighbouring deltas joined, and without the deltas of discarded replies. */
export function story(events) {
  const discarded = events.filter(({ type }) => type === 'message.discarded').map((event) => event.message_id);
  const started = events.flatMap(({ message }) => message?.turn_id ?? []);
  const told = [];
  for (const { $event: _, ...event } of events) {
    if (!event.$id || (event.type === 'text.delta' && discarded.includes(event.message_id))) continue;
    // A replay may lack a steer's words.
    if (event.steer) event.steer = { ...event.steer, text: null, content: null };
    // And the prompt of a turn that never ran.
    if (event.turn && !started.includes(event.turn.id)) event.turn = { ...event.turn, input: null };
    if (event.type === 'text.delta' && told.at(-1)?.type === 'text.delta') event.text = told.pop().text + event.text;
    told.push(event);
  }
  return told;
}

/** What a viewer that resumes from `id` is sent, up to the event with the id `last`. */
export async function resumed(session, id: string, last: string) {
  const stream = await session.events('', { headers: { 'last-event-id': id } });
  await stream.until(`event ${last} after ${id}`, () => stream.events.some(({ $id }) => $id === last));
  stream.close();
  return stream.events;
}
