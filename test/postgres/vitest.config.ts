// The tests of several nodes, and those of the API once more, with each server a node on a database of its own.
import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.ts';

export default defineConfig({
  test: {
    ...base.test,
    include: [
      'postgres/**/*',
      '{agent,effects,prompt,property,sessions}/**/*',
      'webhooks/webhooks',
      'routes/**/*',
      'db/{store,releases,recall}',
      'plugins/bundled/recall',
      'client/client',
    ].map((files) => `test/${files}.test.ts`),
    exclude: [],
    // PostgreSQL needs some of the machine too.
    maxWorkers: '100%',
    globalSetup: [base.test.globalSetup, 'test/postgres/setup.ts'],
  },
});
