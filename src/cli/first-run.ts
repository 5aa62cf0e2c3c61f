import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { isLoopback, parseSettings, type SettingsInput } from '../config.ts';
import { DEMO_MODEL } from '../providers/demo.ts';

/** The demo is only for someone who is trying Midturn on their own machine. A deployment that lacks its key must fail. */
export function withDemoIfUnconfigured(given: SettingsInput): SettingsInput {
  const { model, host, databaseUrl } = parseSettings(given);
  const isConfigured = model || given.provider || databaseUrl || !isLoopback(host) || hasSignOfProvider(process.env);
  return isConfigured ? given : { ...given, model: DEMO_MODEL };
}

/** Anthropic's SDK also takes credentials from a folder of profiles, with no variable set. */
function hasSignOfProvider(env: NodeJS.ProcessEnv): boolean {
  const hasVariable = Object.keys(env).some((name) => /^(ANTHROPIC|OPENAI)_/.test(name) && env[name]?.trim());
  return (
    hasVariable || fs.existsSync(path.join(env.XDG_CONFIG_HOME || path.join(os.homedir(), '.config'), 'anthropic'))
  );
}
