/** Variables that name a file or folder of TLS roots. The sandbox shows what they name. */
export const CERTIFICATE_VARIABLES = [
  ...['SSL_CERT_FILE', 'SSL_CERT_DIR', 'NIX_SSL_CERT_FILE', 'NODE_EXTRA_CA_CERTS', 'GIT_SSL_CAINFO'],
  ...['CURL_CA_BUNDLE', 'REQUESTS_CA_BUNDLE', 'PIP_CERT'],
];

const ALLOWED = new Set([
  ...['PATH', 'HOME', 'USER', 'LOGNAME', 'SHELL', 'TMPDIR', 'TZ', 'LANG', 'LANGUAGE'],
  ...['HTTP_PROXY', 'HTTPS_PROXY', 'ALL_PROXY', 'NO_PROXY', 'http_proxy', 'https_proxy', 'all_proxy', 'no_proxy'],
  ...['NVM_DIR', 'VOLTA_HOME', 'PNPM_HOME', 'PYENV_ROOT', 'RBENV_ROOT', 'VIRTUAL_ENV', 'CONDA_PREFIX'],
  ...['CARGO_HOME', 'RUSTUP_HOME', 'GOROOT', 'GOPATH', 'JAVA_HOME'],
  ...CERTIFICATE_VARIABLES,
]);

/** Midturn's own settings and the model's credentials, which no tool is ever given. */
export const isServerVariable = (name: string): boolean => /^(ANTHROPIC|MIDTURN)_/i.test(name);

const isAllowed = (name: string, value: string): boolean =>
  (ALLOWED.has(name) || name.startsWith('LC_')) && !(/_proxy$/i.test(name) && value.includes('@'));

/** A very short secret is part of other values by chance, so only its exact copy counts. */
const contains = (value: string, secret: string): boolean =>
  secret.length < 8 ? value === secret : value.includes(secret);

/**
 * What a tool's process inherits. No name tells a secret from a setting, so this is an allow-list: the variables
 * above, and those that the operator has `passed`.
 */
export function toolEnvironment(secrets: string[], passed: string[] = []): Record<string, string> {
  const kept: Record<string, string> = {};
  for (const [name, value] of Object.entries(process.env)) {
    if (!value || isServerVariable(name) || secrets.some((secret) => contains(value, secret))) continue;
    if (passed.includes(name) || isAllowed(name, value)) kept[name] = value;
  }
  return kept;
}
