const VARIABLES = ['HTTPS_PROXY', 'https_proxy', 'HTTP_PROXY', 'http_proxy'];

/** A `fetch` that obeys the proxy variables and `NO_PROXY`, if any proxy is set. */
export function proxiedFetch(): typeof fetch | undefined {
  if (!VARIABLES.some((name) => process.env[name])) return undefined;
  let agent: Promise<unknown> | undefined;
  return async (url, init) => {
    // The caller has its own time limits. Many proxies tunnel only to port 443, so plain HTTP is forwarded.
    const options = { headersTimeout: 0, bodyTimeout: 0, proxyTunnel: false };
    agent ??= import('undici').then(({ EnvHttpProxyAgent }) => new EnvHttpProxyAgent(options));
    return fetch(url, { ...init, redirect: 'manual', dispatcher: await agent } as RequestInit);
  };
}
