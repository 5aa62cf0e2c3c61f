// How a command finds its server and token. A data folder's token goes to that folder's server, and to no other.
import fs from 'node:fs';
import path from 'node:path';
import envPaths from 'env-paths';
import { isLoopback, parseSettings, type SettingsInput, urlOf } from '../config.ts';
import { addressOf, operatorToken } from '../data-folder.ts';

const portOf = (url: string): string => new URL(url).port || '80';

const linkFor = (url: string): string => path.join(envPaths('midturn', { suffix: '' }).cache, 'ports', portOf(url));

/** Lets this user's commands find a server's data folder from its port alone, as those on /docs have to. */
export function linkPortToFolder(url: string, dataDir: string): void {
  try {
    fs.mkdirSync(path.dirname(linkFor(url)), { recursive: true, mode: 0o700 });
    fs.rmSync(linkFor(url), { force: true });
    fs.symlinkSync(dataDir, linkFor(url));
  } catch {
    // A service's user may have no home. Its commands then need --data-dir.
  }
}

/** The server that the command was pointed at, if any, and the settings with that server's data folder. */
function target(given: SettingsInput, givenUrl: string | undefined) {
  const settings = parseSettings(given);
  if (givenUrl && !URL.canParse(givenUrl))
    throw new Error('Bad --url (MIDTURN_URL): use one such as http://127.0.0.1:8787');
  const asked = givenUrl || (given.port && settings.port ? urlOf(settings.host, settings.port) : undefined);
  const linked =
    asked && !given.dataDir && leadsTo(asked, addressOf(linkFor(asked))) && fs.readlinkSync(linkFor(asked));
  return { asked, settings: linked ? { ...settings, dataDir: linked } : settings };
}

function leadsTo(asked: string, listening: string | undefined): boolean {
  if (!listening) return false;
  const [{ protocol, hostname, pathname }, own] = [new URL(asked), new URL(listening).hostname];
  const isAnyAddress = own === '0.0.0.0' || own === '[::]';
  const isSameHost = hostname === own || hostname === 'localhost' || (isAnyAddress && isLoopback(hostname));
  return protocol === 'http:' && isSameHost && portOf(asked) === portOf(listening) && pathname === '/';
}

export const findToken = (given: SettingsInput, url: string | undefined): string =>
  operatorToken(target(given, url).settings);

export function findServer(given: SettingsInput, givenUrl: string | undefined): { url: string; token: string } {
  const { asked, settings } = target(given, givenUrl);
  const { dataDir, host, port } = settings;
  if (settings.token) return { url: asked ?? urlOf(host, port), token: settings.token };
  const url = addressOf(dataDir);
  if (asked && !leadsTo(asked, url))
    throw new Error(
      `No server of the data folder ${dataDir} is at ${asked}. Set MIDTURN_TOKEN, or give its --data-dir.`,
    );
  if (!url)
    throw new Error(
      `No server is running on the data folder ${dataDir}. Start one, or set MIDTURN_URL and MIDTURN_TOKEN.`,
    );
  return { url, token: operatorToken(settings) };
}
