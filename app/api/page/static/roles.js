// Each column's role, and the options that follow from the roles.

// From each role that the user may give to its name on the screen.
export const ROLES = {
  measurement: "Measurement",
  label: "Label",
  context: "Context",
  degrees: "Angle (360°)",
  radians: "Angle (2π)",
  hours: "Angle (24 hours)",
  id: "Id",
  none: "Left out",
};
// These follow from the settings.
export const SET_ROLES = { group: "Group", time: "Time" };
const PERIODS = { degrees: 360, radians: 2 * Math.PI, hours: 24 };

const isMeasured = (role) => role === "measurement" || role in PERIODS;

// A setting names one column, or two with a comma between them.
export const isNamedIn = (setting, name) => setting === name || setting.split(",").includes(name);

function allowedRoles({ kind, usable }, { series }) {
  const isAllowed = (role) => {
    if (series && (role === "label" || role in PERIODS)) return false;
    return isMeasured(role) ? usable : role === "none" || kind !== "empty";
  };
  return Object.keys(ROLES).filter(isAllowed);
}

// The role that the service gives a column by itself.
function usualRole({ kind }, { series, method }) {
  if (kind === "measurement") return "measurement";
  return kind === "label" && !series && !method ? "label" : "none";
}

// A column as { name, role, usual, allowed }. It is left out while the settings rule out its `chosen` role.
export function withRole(column, chosen, settings) {
  const { name } = column;
  const usual = usualRole(column, settings);
  if (isNamedIn(settings.group_by, name)) return { name, usual, role: "group", allowed: [] };
  if (isNamedIn(settings.time, name)) return { name, usual, role: "time", allowed: [] };
  const allowed = allowedRoles(column, settings);
  if (name === settings.id) return { name, usual, role: "id", allowed };
  if (!chosen) return { name, usual, role: usual, allowed };
  return { name, usual, role: allowed.includes(chosen) ? chosen : "none", allowed };
}

export const hasMeasurement = (columns) => columns.some(({ role }) => isMeasured(role));

// Listing only the exceptions keeps a wide table's URL short, but a role that is not the usual one needs a full list.
export function roleOptions(columns) {
  const names = (test) => columns.filter(test).map((column) => column.name);
  const listsFeatures = columns.some(({ role, usual }) => isMeasured(role) && !isMeasured(usual));
  const listsLabels = listsFeatures || columns.some(({ role, usual }) => role === "label" && usual !== "label");
  return {
    features: names(({ role }) => listsFeatures && isMeasured(role)),
    categories: names(({ role }) => listsLabels && role === "label"),
    exclude: names(({ role, usual }) => !listsFeatures && role === "none" && usual !== "none"),
    context: names(({ role }) => role === "context"),
    circular: columns.filter(({ role }) => role in PERIODS).map(({ name, role }) => `${name}:${PERIODS[role]}`),
  };
}
