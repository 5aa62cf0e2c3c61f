/**
 * The dashboard's URLs are relative, so under the prefix `/agent` its page must be at `/agent/`. A host strips the
 * prefix and passes both on as `/`, so only the browser can tell them apart. The build puts this script in the page
 * itself, since no other file can be found before it has run.
 */
export const ADD_SLASH =
  "if (!location.pathname.endsWith('/')) location.replace(location.href.replace(/(?=[?#]|$)/, '/'))";
