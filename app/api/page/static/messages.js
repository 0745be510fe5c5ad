// The service words its remedies for programs. Here they are put in terms of the page's controls.
import { Problem } from "./client.js";

const READING = "under “Preview”";
const CONTROLS = {
  columns: `“Column names” ${READING}`,
  decimal: `“Decimal mark” ${READING}`,
  delimiter: `“Separator” ${READING}`,
  encoding: `“Encoding” ${READING}`,
  header: `“Header” ${READING}`,
  missing: `“Missing codes” ${READING}`,
  sheet: `“Sheet” ${READING}`,
  skip_rows: `“Rows to skip” ${READING}`,
  transpose: `“Turn the table” ${READING}`,
  exclude: `the role “Left out” ${READING}`,
  features: `the role “Measurement” ${READING}`,
  categories: `the role “Label” ${READING}`,
  context: `the role “Context” ${READING}`,
  circular: `the role “Angle” ${READING}`,
  group_by: "“Group by”",
  method: "“Method”",
  series: "“Time series”",
  time: "“Time series”",
  format: "the format beside the downloads",
};
const METHODS = { mcd: "Robust (MCD)", student: "Heavy-tailed", pca: "Principal components" };
const PHRASES = [
  [/leave the column out with exclude=.*?(?=\.( |$))/g, "give the column exclude="],
  [/list it in features=/g, "give it features="],
  [/with decimal=comma or decimal=point/g, "with decimal="],
  [/encoding=, as in encoding=/g, "encoding=, such as "],
  [/say missing=(.*?)(?=\.( |$))/g, "enter $1 in missing="],
  [/say header=\w+/g, "say so with header="],
  [/Use rows=flagged, keep fewer columns, or use format=csv/g, "Download the flagged rows, or choose “as CSV”"],
  [/,? or (PUT a known mean and covariance|use cutoff=\w+)/g, ""],
  [/\bmethod=(\w+)/g, (_, name) => `the method “${METHODS[name] ?? name[0].toUpperCase() + name.slice(1)}”`],
  [/\bThe option (\w+)/g, (whole, name) => CONTROLS[name] ?? whole],
  [/\b(with|out with) (group_by|exclude|categories)\b(?!=)/g, "$1 $2="],
  [/\b([a-z_]+)=(\w*)/g, (whole, name, value) => (CONTROLS[name] ? CONTROLS[name] + (value && ` (${value})`) : whole)],
  [/\bSend\b/g, "Use"],
];
// The service puts users' own text in quotes, and that stays as it is.
const QUOTED = /((?<!\w)'(?:[^'\\]|\\.)*'(?!\w))/;

const reworded = (text) => PHRASES.reduce((result, [pattern, words]) => result.replace(pattern, words), text);

const inPageTerms = (message) =>
  message
    .split(QUOTED)
    .map((part, at) => (at % 2 ? part : reworded(part)))
    .join("")
    .replace(/^the /, "The ");

export function problemOf(error, key) {
  if (!(error instanceof Problem)) {
    const message = "The file could not be read or sent. Check that the service runs, or choose the file again.";
    return { message, mayPass: true };
  }
  if (error.status === 401) {
    return { message: key ? "That key is wrong. Enter it again." : "This service needs a key.", needsKey: true };
  }
  if (error.status === 403 && key) {
    return { message: "This key may not save models. Enter one that may.", needsKey: true };
  }
  const isOfFile = [400, 422].includes(error.status);
  return { message: inPageTerms(error.message), isOfFile, mayPass: error.status >= 500 };
}
