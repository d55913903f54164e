// What every page shares. Text reaches the document only through el() and svg(), which never parse it.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

// Control characters, and those that would reorder the text around them, become visible escapes.
function printable(text) {
  return String(text).replace(/[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

// Attributes named on... are listeners. Children are nodes, text or lists of them; null and false are left out.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, printable(value));
  }
  for (const child of children.flat(Infinity))
    if (child != null && child !== false) element.append(child instanceof Node ? child : printable(child));
  return element;
}

function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function card(id, title, ...children) {
  return el("section", { id, class: "card" }, el("h2", {}, title), children);
}

function note(...children) {
  return el("p", { class: "note" }, children);
}

// `precision` is int8, fp16 or fp32.
function badge(precision, text = precision.toUpperCase()) {
  return el("span", { class: `badge ${precision}` }, text);
}

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), -Infinity);
const smallest = (items, value) => -largest(items, (item) => -value(item));
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

// The data has this figure for equal tensors, and its negative for a result that is lost.
const EXACT_DB = 200;

const format = {
  count: (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`,
  number(value, digits = 3) {
    const rounded = Number(value.toPrecision(digits));
    const plain = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e6);
    return (plain ? String(rounded) : rounded.toExponential()).replace(/^-/, "−");
  },
  prefixed(value, unit = "") {
    const power = clamp(Math.floor(Math.log10(Math.abs(value)) / 3), 0, 4);
    return `${format.number(value / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`.trim();
  },
  time: (ms) => (Math.abs(ms) >= 1 ? `${format.number(ms)} ms` : `${format.number(ms * 1000)} µs`),
  percent(share) {
    if (share > 0 && share < 1e-5) return "<0.001%";
    if (share > 0.995 && share < 1) return `${Math.min(share * 100, 99.9).toFixed(1)}%`;
    return `${format.number(share * 100, share === 1 ? 3 : 2)}%`;
  },
  db: (db) => (db >= EXACT_DB ? "exact" : db <= -EXACT_DB ? "lost" : `${db.toFixed(1).replace("-", "−")} dB`),
};
