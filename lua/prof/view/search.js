// What a search matches, in the SVG and in the HTML report.
/* exported matcher */
"use strict";

// What is typed matches as it stands, and as a regular expression if it is one. Case is ignored.
function matcher(query) {
  const plain = (name) => name.toLowerCase().includes(query.toLowerCase());
  try {
    const pattern = new RegExp(query, "i");
    return (name) => plain(name) || pattern.test(name);
  } catch {
    return plain;
  }
}
