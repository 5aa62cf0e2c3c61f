import { expect, test } from 'vitest';
import { startChat } from '../../support/chat.ts';

test("a model's sizes are read from LiteLLM's list", async () => {
  const { app, chat } = await startChat();
  chat.models = [{ id: 'local', mode: 'chat', max_input_tokens: 8192, max_output_tokens: 1024 }];
  const session = await app.session();
  await session.run();
  expect(chat.last.body.max_tokens).toBe(1024);
  expect((await session.post('/turns', { text: 'word '.repeat(8000) })).body.detail).toContain('8192');
});
