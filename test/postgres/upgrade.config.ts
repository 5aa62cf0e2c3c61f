// The rolling upgrade has a run of its own, because it builds an earlier commit and so needs the repository's history.
import { defineConfig } from 'vitest/config';
import base from './vitest.config.ts';

export default defineConfig({ test: { ...base.test, include: ['test/postgres/upgrade.ts'], testTimeout: 600_000 } });
