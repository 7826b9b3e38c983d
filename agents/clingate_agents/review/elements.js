// Makes elements. Children are nodes or strings, so users' text is never parsed as markup.
function h(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(3).filter((child) => child));
  return element;
}

const byId = (id) => document.getElementById(id);
const tag = (tone, words) => h("span", { className: `tag ${tone}` }, words);
const button = (words, onclick) => h("button", { type: "button", onclick }, words);
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const page = JSON.parse(byId("page").textContent);
