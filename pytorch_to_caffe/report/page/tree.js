// The module tree.

// The modules above the report's depth, or else above the deepest level that stays short.
function openAtFirst() {
  const downTo = (depth) => report.modules.filter(({ path }) => partsOf(path).length <= depth);
  const depth = report.depth ?? [4, 3, 2].find((n) => downTo(n).length <= 40) ?? 1;
  return new Set(downTo(depth - 1).map(({ path }) => path));
}

// The modules that match or hold a match, and those that enclose them.
function searchTree(query) {
  const isFound = ({ path, type }) => `${path}\n${type}`.toLowerCase().includes(query);
  const found = [
    ...report.modules.filter(isFound).map(({ path }) => path),
    ...layers.filter((layer) => matches(layer, query)).map(({ origin }) => origin.module),
  ];
  const open = new Set(found.flatMap(ancestorsOf));
  return { open, listed: new Set([...open, ...found]) };
}

// The modules in sight. The first layer that diverges has a row too, under its module.
function treeRows(module = modules.get("")) {
  if (view.listed && !view.listed.has(module.path)) return [];
  const children = view.open.has(module.path) ? module.children.flatMap((it) => treeRows(it)) : [];
  return [module, ...(module.path === culprit?.origin.module ? [culprit] : []), ...children];
}

function setOpen(path, isOpen) {
  view.open[isOpen ? "add" : "delete"](path);
  treePane.refresh();
}

const indentOf = (path) => 2 + 11 * Math.min(partsOf(path).length, 7);
const indent = (path) => `padding-left: ${indentOf(path)}px`;

function culpritRow() {
  const { name, origin } = culprit;
  const room = treePane.element.clientWidth - 44 - indentOf(origin.module);
  return html(
    "tr",
    { class: "culprit", "data-layer": name, title: name, onclick: () => choose(culprit) },
    html(
      "td",
      { colspan: 3, style: indent(origin.module) },
      html("span", { class: "twist" }, "✕"),
      html(
        "button",
        { class: "name", tabindex: -1, "data-key": "culprit" },
        shortLayerName(name, room),
      ),
      " diverges first",
    ),
  );
}

function moduleRow(module, whole) {
  const { path, type, children } = module;
  const { measure } = view;
  const own = named(module.layers);
  const isOpen = view.open.has(path);
  const twist = {
    class: "twist",
    tabindex: -1,
    "data-key": `twist ${path}`,
    "aria-label": `Open or close ${moduleName(path)}`,
    "aria-expanded": isOpen,
    onclick: (event) => {
      event.stopPropagation();
      setOpen(path, !isOpen);
    },
  };
  const flags = {
    chosen: path === view.module,
    holds: path === view.layer?.origin.module,
    bad: own.includes(culprit),
    faint: !own.length,
  };
  const value = figureOf(own, measure);
  const share = measure.combine === sum ? (100 * value) / (whole || 1) : 0;
  const room = treePane.element.clientWidth - 148 - indentOf(path);
  const name = moduleName(shortModuleName(path, Math.max(room, 40), ancestorsOf(path).at(-1)));
  const onHost = own.filter(isOnHost).length;
  return html(
    "tr",
    {
      class: classes(flags),
      "data-module": path,
      title: `${path} ${type}`,
      onclick: () => enter(path),
    },
    html(
      "td",
      { style: indent(path) },
      children.length ? html("button", twist) : html("span", { class: "twist" }),
      html("button", { class: "name", tabindex: -1, "data-key": `module ${path}` }, name),
      onHost && tag("host", onHost < own.length ? `${onHost} on ${HOST}` : HOST),
      html("span", { class: "faint type" }, type),
    ),
    html("td", { class: "number" }, `${own.length || (module.absorbed_by.length ? "folded" : "")}`),
    html("td", { class: "number share", style: `--share: ${share}%` }, measure.show(value)),
  );
}

const treePane = new Pane("tree", ROW, (from, to) => {
  const whole = figureOf(layers, view.measure);
  const heading = (text, width) =>
    html("th", { class: "number", style: `width: ${width}px` }, text);
  const headings = [
    html("th", {}, "Module"),
    heading("Layers", 48),
    heading(view.measure.name, 60),
  ];
  const row = (item) => (item === culprit ? culpritRow() : moduleRow(item, whole));
  redraw(
    byId("tree"),
    html(
      "table",
      {},
      html("thead", {}, html("tr", {}, headings)),
      tableBody(treeRows(), from, to, row),
    ),
  );
});

function revealModule(path) {
  const row = treeRows().indexOf(modules.get(path));
  if (row >= 0) treePane.reveal(row + 1, 1);
}

function moveInTree(path) {
  enter(path);
  focusChosen(byId("tree"));
}

function stepInTree(by) {
  const rows = treeRows().filter((row) => row !== culprit);
  if (rows.length) moveInTree(neighbour(rows, modules.get(view.module), by).path);
}

byId("tree").onkeydown = onKeys({
  ArrowUp: () => stepInTree(-1),
  ArrowDown: () => stepInTree(1),
  ArrowRight: () => setOpen(view.module, true),
  ArrowLeft: () =>
    view.open.has(view.module) && modules.get(view.module).children.length
      ? setOpen(view.module, false)
      : moveInTree(ancestorsOf(view.module).at(-1) ?? ""),
});
