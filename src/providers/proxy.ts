/** As for curl, a proxy with no scheme speaks plain HTTP. */
function proxyIn(name: string): string | undefined {
  const given = process.env[name] || process.env[name.toUpperCase()];
  return given && (given.includes('://') ? given : `http://${given}`);
}

/** A `fetch` that obeys the proxy variables and `NO_PROXY`, if any proxy is set. 0 lets a body be silent for ever. */
export function proxiedFetch(silenceMs = 0): typeof fetch | undefined {
  const [httpProxy = '', httpsProxy = ''] = ['http_proxy', 'https_proxy'].map(proxyIn);
  if (!httpProxy && !httpsProxy) return undefined;
  let agent: Promise<unknown> | undefined;
  return async (url, init) => {
    agent ??= import('undici').then(({ EnvHttpProxyAgent, Pool }) => {
      // The caller has its own limit for the headers. Limits that are given to the agent miss a forwarded request.
      const factory = (origin: string | URL, options: object) =>
        new Pool(origin, { ...options, headersTimeout: 0, bodyTimeout: silenceMs });
      // Many proxies tunnel only to port 443, so plain HTTP is forwarded.
      return new EnvHttpProxyAgent({ httpProxy, httpsProxy, factory, proxyTunnel: false });
    });
    return fetch(url, { ...init, redirect: 'manual', dispatcher: await agent } as RequestInit);
  };
}
