// The variables that VS Code, Cursor, Claude Code and opencode allow in the values of an MCP file.
import os from 'node:os';
import path from 'node:path';
import { readText } from '../../content/settings-file.ts';
import { isServerVariable } from '../../exec/environment.ts';
import { isObject } from '../../protocol/text.ts';
import type { ConfigFile } from './config-file.ts';

/** `${NAME}` and `${NAME:-default}`. A default may hold a variable. */
const DOLLAR = /\$\{([^}]*?)(?::-((?:\$\{[^}]*\}|[^}])*))?\}/;
const OPENCODE = /\{(?:env|file):[^}]+\}/;

/** `$NAME`, `%NAME%`, an unclosed `${`, and opencode's forms in another program's file. */
const LOOKS_LIKE_ONE = /(^|[\s=:])(\$[A-Z_][A-Z\d_]+\b|%[A-Z_]{3,}%)|\$\{|\{(env|file):/;

const patternFor = ({ key }: ConfigFile): RegExp =>
  new RegExp(key === 'mcp' ? `${DOLLAR.source}|${OPENCODE.source}` : DOLLAR.source, 'g');

/** What is put in is not looked at again. A variable that has no value throws. */
export function expand(text: string, config: ConfigFile): string {
  return text.replace(patternFor(config), (whole, inner?: string, fallback?: string) => {
    const name = inner ?? whole.slice(1, -1);
    const [, file] = /^\{file:(.*)\}$/.exec(whole) ?? [];
    if (file) return readText(path.resolve(config.folder, withHome(file))).trim();
    const value = lookUp(name, config);
    if (value || (value === '' && fallback === undefined)) return value;
    if (fallback === undefined) throw new Error(whyNoValue(name));
    return expand(fallback, config);
  });
}

export const seemsUnexpanded = (text: string, config: ConfigFile): boolean =>
  LOOKS_LIKE_ONE.test(
    text.replace(patternFor(config), (_whole, _name, fallback) => (fallback ?? '').replace(DOLLAR, '')),
  );

export const withHome = (file: string): string => file.replace(/^~(?=\/|$)/, () => os.homedir());

function lookUp(reference: string, { project, inputs }: ConfigFile): string | undefined {
  const name = reference.replace(/^env:/, '');
  if (isServerVariable(name)) throw new Error(`${name} is Midturn's own; give the server a variable of its own`);
  const input = inputs.find((entry) => isObject(entry) && `input:${entry.id}` === name);
  const predefined = new Map([
    ...['workspaceFolder', 'workspaceRoot', 'CLAUDE_PROJECT_DIR'].map((key) => [key, project] as const),
    ['workspaceFolderBasename', project && path.basename(project)],
    ['userHome', os.homedir()],
    ['pathSeparator', path.sep],
    ['/', path.sep],
  ]);
  if (Object.hasOwn(process.env, name)) return process.env[name];
  return isObject(input) && typeof input.default === 'string' ? input.default : predefined.get(name);
}

function whyNoValue(name: string): string {
  const advice = `write the value, or \${env:NAME}, in its place`;
  if (name.startsWith('input:')) return `\${${name}} has no default, and Midturn cannot ask for it; ${advice}`;
  if (name.startsWith('workspace')) return `\${${name}} names no folder that this file belongs to; ${advice}`;
  if (/^(env:)?[\w.-]+$/.test(name)) return `the variable ${name.replace(/^env:/, '')} is not set`;
  return `\${${name}} is not a variable that Midturn knows; ${advice}`;
}
