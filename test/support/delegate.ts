import type { App } from './app.ts';
import { textOf } from './prompt.ts';
import type { Reply } from './reply.ts';

/** Scripts a root that starts a task for each title, whose child begins with that reply. Later replies are one line. */
export function delegate({ model }: App, firstReplies: Record<string, Reply>): void {
  const titles = Object.keys(firstReplies);
  model.script({ tools: titles.map((title) => ({ name: 'task', input: { prompt: `Do ${title}.`, title } })) });
  model.fallback = ({ messages }) => {
    const title = titles.find((each) => textOf(messages[0].content).includes(`Do ${each}.`));
    if (!title) return { text: 'Done.' };
    return messages.length === 1 ? firstReplies[title] : { text: `Did ${title}.` };
  };
}
