// Making elements, and drawing long lists without losing speed or the keyboard's place.

const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so a name is never read as markup.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const classes = (flags) =>
  Object.keys(flags)
    .filter((name) => flags[name])
    .join(" ");
// A name that may wrap after its dots and underscores.
const wrappable = (name) => name.split(/(?<=[._])/).map((part) => [part, html("wbr")]);
const swatch = (tone) => html("span", { class: `swatch ${tone}` });
const tag = (kind, text, title) => html("span", { class: `tag ${kind}`, title }, text);

// Replaces an element's children. The focus passes to the new child with the same data-key.
function redraw(element, ...children) {
  const focused = document.activeElement;
  element.replaceChildren();
  filled(element, {}, children);
  if (focused.isConnected) return;
  const heirs = [...element.querySelectorAll("[data-key]")];
  const heir = heirs.find((it) => it.dataset.key === focused.dataset.key);
  (heir ?? element.closest("[tabindex]"))?.focus({ preventScroll: true });
}

// Buttons of which one is pressed.
function drawChoice(element, names, chosen, choose) {
  const button = (name) =>
    html(
      "button",
      { "data-key": name, "aria-pressed": name === chosen, onclick: () => choose(name) },
      name,
    );
  redraw(element, names.map(button));
}

// Shows what needs the whole window.
function showSheet(title, content) {
  redraw(byId("sheet-title"), title);
  redraw(byId("sheet-body"), content);
  byId("sheet").showModal();
  byId("sheet-body").focus(); // so that the arrow keys scroll it
}

const ROW = 24; // the height of a table's row
const PAGE = 25; // rows

// A scrolling view that draws only the rows near those in sight, by calling draw(from, to).
class Pane {
  constructor(id, pitch, draw) {
    Object.assign(this, { element: byId(id), pitch, draw });
    this.element.onscroll = () => this.follow();
  }

  get page() {
    return Math.floor(this.element.scrollTop / this.pitch / PAGE);
  }

  refresh() {
    this.drawn = this.page;
    const inSight = Math.ceil(this.element.clientHeight / this.pitch);
    this.draw(Math.max(0, (this.drawn - 1) * PAGE), (this.drawn + 2) * PAGE + inSight);
  }

  follow() {
    if (this.drawn !== this.page) this.refresh();
  }

  // Brings a row into sight, with `margin` rows around it. A far one comes to the middle.
  reveal(row, margin) {
    const { scrollTop, clientHeight } = this.element;
    const middle = (row + 0.5) * this.pitch - clientHeight / 2;
    const slack = Math.max(0, clientHeight / 2 - (margin + 0.5) * this.pitch);
    const isNear = Math.abs(middle - scrollTop) <= slack + 2 * this.pitch;
    this.element.scrollTop = isNear ? clamp(scrollTop, middle - slack, middle + slack) : middle;
    this.follow();
  }
}

// The items from `from` to `to` as rows, between blanks as tall as those that are left out.
function tableBody(items, from, to, row) {
  const blank = (count) => count > 0 && html("tr", { style: `height: ${count * ROW}px` });
  const rows = items.slice(from, to).map(row);
  // Tab stops once in a table. The arrow keys move within it.
  const stop = rows.find((it) => it.classList.contains("chosen")) ?? rows[0];
  stop?.querySelector(".name").setAttribute("tabindex", 0);
  return html("tbody", {}, blank(Math.min(from, items.length)), rows, blank(items.length - to));
}

function focusChosen(element) {
  element.querySelector(".chosen .name")?.focus({ preventScroll: true });
}

// A key handler, from actions by the name of their key.
const onKeys = (actions) => (event) => {
  if (!Object.hasOwn(actions, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  actions[event.key]();
};

const neighbour = (items, item, by) => items[clamp(items.indexOf(item) + by, 0, items.length - 1)];
