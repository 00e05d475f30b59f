// What the SVG and the HTML pages share: what a search matches, and how a name is cut to fit its frame.
/* exported matcher, fitted */
"use strict";

// What is typed matches as it stands, unless it is between slashes. Case is ignored. Null for a bad expression.
function matcher(query) {
  const [, source] = query.match(/^\/(.+)\/$/) ?? [];
  const lower = query.toLowerCase();
  if (!source) return (name) => name.toLowerCase().includes(lower);
  try {
    const pattern = new RegExp(source, "i");
    return (name) => pattern.test(name);
  } catch {
    return null;
  }
}

// A name loses its place, then its scope, and only then its end. A stump says nothing, so it is left out.
function fitted(name, room) {
  if (name.length <= room) return name;
  if (room < 3) return "";
  const placeless = name.replace(/ \(.*\/(?=[^/]*:\d+\)$)/, " (");
  const bare = name.replace(/ \(.*:\d+\)$/, "");
  const last = bare.replace(/^(↻?)[\w:.<>]*(::|\.)(?=[\w~]{3,}$)/, "$1");
  return [placeless, bare, last].find((it) => it.length <= room) ?? (room < 6 ? "" : `${last.slice(0, room - 1)}…`);
}
