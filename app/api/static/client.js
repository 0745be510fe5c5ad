// The public API, as the page uses it. URLs are relative, so that it also works behind a path prefix.

export class Problem extends Error {
  constructor({ detail, status, errors = [] }) {
    super(detail);
    this.status = status;
    this.columns = errors.map((place) => place.column).filter(Boolean);
  }
}

function urlOf(path, query) {
  const url = new URL(`api/v1/${path}`, document.baseURI);
  url.search = query;
  url.username = url.password = "";
  return url;
}

export async function post(path, query, file, key, signal) {
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const response = await fetch(urlOf(path, query), { method: "POST", body: file, headers, signal });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem({ detail: `The service answered ${response.status}. Try again.`, ...problem });
}

// Lists are read as a line of CSV.
export const listItem = (name) => `"${name.replaceAll('"', '""')}"`;

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curlLine(model, query, file, needsKey) {
  const key = needsKey ? ' -H "Authorization: Bearer $MAHAL_API_KEY"' : "";
  const url = urlOf(`models/${model}/score`, query);
  return `curl${key} --data-binary ${shellWord(`@./${file.name}`)} ${shellWord(url.href)}`;
}
