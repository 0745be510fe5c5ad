// Requests to the service. URLs are relative, so that the page also works behind a path prefix.

export class Problem extends Error {
  constructor(detail, status) {
    super(detail);
    this.status = status;
  }
}

// Lists are read as a line of CSV.
const listItem = (name) => `"${name.replaceAll('"', '""')}"`;

// Options that are empty or false are left to the service.
function queryOf(options) {
  const texts = Object.entries(options).map(([name, value]) => [
    name,
    Array.isArray(value) ? value.map(listItem).join() : value,
  ]);
  return new URLSearchParams(texts.filter(([, text]) => text)).toString();
}

function urlOf(path, options) {
  const url = new URL(`api/v1/${path}`, document.baseURI);
  url.search = queryOf(options);
  url.username = url.password = "";
  return url;
}

// fetch takes a header as one character for each byte, and throws on any other.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

// The body has no media type, as the one that a system gives a file is often wrong.
export async function post(path, options, { file, key, signal, headers = {} }) {
  const response = await fetch(urlOf(path, options), {
    method: "POST",
    body: await file.bytes,
    headers: key ? { ...headers, authorization: `Bearer ${asBytes(key)}` } : headers,
    signal,
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Problem(detail ?? `The service answered ${response.status}. Try again.`, response.status);
}

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// The line names its version, so that it still works once the model has been replaced.
export function curlLine({ name, version }, options, row, key) {
  const header = key ? ' -H "Authorization: Bearer $MAHAL_API_KEY"' : "";
  const url = urlOf(`models/${name}/score`, { version, ...options });
  return `curl${header} -d ${shellWord(JSON.stringify([row]))} ${shellWord(url.href)}`;
}
