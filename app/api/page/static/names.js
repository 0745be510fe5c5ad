// Names for downloads and models, made from a file's.

export const MODEL_NAME = /^[A-Za-z0-9][\w.-]{0,63}$/;
const LONGEST_STEM = 56; // Leaves room for a dash and a hash.

export const stemOf = (fileName) => fileName.replace(/(.)\.[^.]*$/, "$1");

const hashOf = (text) => [...text].reduce((hash, letter) => (hash * 65599 + letter.codePointAt(0)) >>> 0, 0).toString(36);

// A model's name is ASCII. Where that loses letters, a hash keeps different files apart.
export function modelNameOf(fileName) {
  const stem = stemOf(fileName).normalize("NFKD");
  const plain = stem.replace(/(?<=[a-z])\p{M}+/giu, "");
  const kept = plain.replace(/[^\w.-]+/g, "-").replace(/^[_.-]+|-+$/g, "");
  if (kept && kept.length <= LONGEST_STEM && !/[^\0-\x7f]/.test(plain)) return kept;
  const words = /[a-z]/i.test(kept) ? kept : `table-${kept}`;
  return `${words.slice(0, LONGEST_STEM).replace(/-+$/, "")}-${hashOf(stem)}`;
}
