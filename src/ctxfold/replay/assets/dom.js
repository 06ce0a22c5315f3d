// Building the page. Strings only ever become text nodes, so nothing in a log can act as markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// Unlike replaceChildren(...children), this takes any number of them.
function fill(node, children) {
  node.replaceChildren();
  for (const child of children) node.append(child);
  return node;
}

function button(action, ...children) {
  const node = element("button", "", ...children);
  node.type = "button";
  node.addEventListener("click", action);
  return node;
}

// Makes the buttons in a node one stop for Tab. The arrow keys, Home and End move among them.
function oneTabStop(node, current = node.querySelector("button")) {
  const buttons = [...node.querySelectorAll("button")];
  for (const one of buttons) one.tabIndex = one === current ? 0 : -1;
  node.onkeydown = (event) => {
    const at = buttons.indexOf(event.target);
    const moves = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: buttons.length - 1 };
    const next = buttons[moves[event.key]];
    if (!next || event.altKey) return;
    event.preventDefault();
    oneTabStop(node, next);
    next.focus();
  };
}

function painted(node, paint) {
  node.style.setProperty("--color", `var(--${paint})`);
  return node;
}

const swatch = (paint, shape = "") => painted(element("span", `swatch ${shape}`), paint);

const whole = (number) => Math.round(number).toLocaleString(state.language);
const compact = (number) => number.toLocaleString(state.language, { notation: "compact" });
const percent = (share) => (share === null ? "–" : `${Math.round(share * 100)}%`);
const price = (dollars) => dollars.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 5 });

// Without prices, a cost is in millions of input tokens at the full price.
function money(cost, places = cost < 1 ? 4 : 2) {
  if (!priced) return whole(cost * 1e6);
  return `$${cost.toLocaleString("en", { minimumFractionDigits: places, maximumFractionDigits: places })}`;
}

const roughMoney = (cost) => (priced ? `$${Number.isInteger(cost) ? whole(cost) : price(cost)}` : compact(cost * 1e6));
