import { definePlugin } from '../plugin.ts';

/** Tells the model the time. In the system prompt, the time would undo the prompt cache at every turn. */
export const clock = definePlugin({
  name: 'clock',
  history: false,
  hooks: {
    pre_llm_call({ metadata }) {
      const now = new Date();
      const format = formatIn(metadata.time_zone);
      const { timeZone } = format.resolvedOptions();
      return `It is now ${format.format(now)} (${timeZone}). In UTC: ${now.toISOString().slice(0, 19)}Z.`;
    },
  },
});

/** An unknown zone falls back to the server's. The text names the zone, so it is true either way. */
function formatIn(zone: unknown): Intl.DateTimeFormat {
  const style = { dateStyle: 'full', timeStyle: 'short', hourCycle: 'h23' } as const;
  try {
    return new Intl.DateTimeFormat('en-GB', { ...style, timeZone: typeof zone === 'string' ? zone : undefined });
  } catch {
    return new Intl.DateTimeFormat('en-GB', style);
  }
}
