// The table of layers. What was measured comes first, so that it is in sight beside the name.

const measuredColumn = (name, width, heading = name) =>
  measureNamed(name) && { ...measureNamed(name), heading, width };
const countColumn = (heading, key, show, width) => ({
  heading,
  width,
  show,
  of: (layer) => layer[key],
  combine: sum,
});

// A column that can be combined holds figures. The others hold text.
const columns = [
  measuredColumn("Time", 58, "ms"),
  measuredColumn("Error", 60),
  measuredColumn("Blame", 60),
  measuredColumn("SNR", 62),
  { heading: "Type", width: 92, of: (layer) => layer.type },
  steps.size && { heading: "Step", width: 70, of: (layer) => layer.step ?? "" },
  measuredColumn("MACs", 64),
  { heading: "Shape", width: 126, of: (layer) => format.shapes(layer.shapes.slice(0, 1)) },
  countColumn("Params", "parameters", format.count, 68),
  countColumn("Memory", "blob_bytes", format.size, 76),
  {
    heading: "Module",
    width: 170,
    of: (layer) => layer.origin.module,
    show: (path) => moduleName(shortModuleName(path, 158)),
  },
  { heading: "Source", width: 190, of: (layer) => placeOf(layer.origin) },
].filter(Boolean);

// Figures sort the worst first, and layers without one last.
function sorted(some, column) {
  if (!column) return some;
  const { of, combine } = column;
  const sign = combine === smallest ? 1 : -1;
  const byFigure = (a, b) => (a === null) - (b === null) || sign * (a - b) || 0;
  const compare = combine ? byFigure : new Intl.Collator("en", { numeric: true }).compare;
  const pairs = some.map((layer) => [of(layer), layer]);
  return pairs.sort(([a], [b]) => compare(a, b)).map(([, layer]) => layer);
}

function columnHeading(column) {
  const { heading, width, combine } = column;
  const isOrder = column === view.order;
  const direction = combine && combine !== smallest ? "descending" : "ascending";
  const onclick = () => {
    tablePane.element.scrollTop = 0;
    update({ order: isOrder ? null : column });
  };
  return html(
    "th",
    {
      class: combine && "number",
      style: `width: ${width}px`,
      "aria-sort": isOrder ? direction : undefined,
    },
    html(
      "button",
      { onclick, "data-key": `sort ${heading}`, title: `Sort by ${heading}` },
      heading,
    ),
  );
}

function layerRow(layer, room) {
  const isBorrowed = view.borrowed.has(layer);
  const tags = [
    layer === culprit && tag("culprit", "diverges first"),
    isOnHost(layer) && tag("host", HOST, layer.cpu_reason ?? undefined),
    isBorrowed && tag("borrowed", "borrowed", `Counted under ${moduleName(layer.origin.module)}`),
  ].filter(Boolean);
  const left = room - 30 - sum(tags.map((it) => widthOf(it.textContent) * 0.85 + 15));
  const cell = ({ name, of, show, combine }) => {
    const text = (show ?? String)(of(layer));
    if (!combine) return html("td", { title: of(layer) }, text);
    const kind = classes({ number: true, past: name === "Error" && isPastTolerance(layer) });
    return html("td", { class: kind }, isBorrowed && text ? `(${text})` : text);
  };
  const flags = { chosen: layer === view.layer, culprit: layer === culprit, borrowed: isBorrowed };
  return html(
    "tr",
    { class: classes(flags), "data-layer": layer.name, onclick: () => choose(layer) },
    html(
      "td",
      { title: layer.name },
      swatch(toneOf(layer)),
      html(
        "button",
        { class: "name", tabindex: -1, "data-key": `layer ${layer.name}` },
        shortLayerName(layer.name, left, view.module),
      ),
      tags,
    ),
    columns.map(cell),
  );
}

const tablePane = new Pane("layers", ROW, (from, to) => {
  const measured = columns.slice(
    0,
    columns.findIndex((column) => !column.combine),
  );
  const spare = tablePane.element.clientWidth - sum(measured.map((column) => column.width));
  const tagRoom = culprit || view.borrowed.size ? 84 : isPlaced ? 40 : 0;
  const lengthOf = ({ name }) =>
    name.length - (name.startsWith(view.module) ? view.module.length : 0);
  const letters = largest(view.scope.map(lengthOf));
  const room = Math.max(170, Math.min(30 + 6.6 * letters + tagRoom, spare - 8, 420));
  const counted = view.rows.filter((layer) => !view.borrowed.has(layer));
  const totalCell = (column) =>
    html("td", { class: "number" }, column.combine && column.show(figureOf(counted, column)));
  const first = html("th", { style: `width: ${room}px` }, "Layer");
  redraw(
    byId("layers"),
    html(
      "table",
      {},
      html("thead", {}, html("tr", {}, first, columns.map(columnHeading))),
      tableBody(view.rows, from, to, (layer) => layerRow(layer, room)),
      html("tfoot", {}, html("tr", {}, html("td", {}, "Total"), columns.map(totalCell))),
    ),
  );
});

function drawTable() {
  const borrowed = view.rows.filter((layer) => view.borrowed.has(layer)).length;
  const counted = view.rows.length - borrowed;
  redraw(
    byId("count"),
    view.query ? `${counted} of ${view.own.length} found` : `${counted}`,
    view.module && ` in ${view.module}`,
    view.step && ` in ${view.step.name}`,
    borrowed && `, and ${borrowed} borrowed from other modules, in no total`,
  );
  tablePane.refresh();
}

function stepInTable(by) {
  choose(neighbour(view.rows, view.layer, by) ?? null);
  focusChosen(byId("layers"));
}

byId("layers").onkeydown = onKeys({
  ArrowUp: () => stepInTable(-1),
  ArrowDown: () => stepInTable(1),
  Home: () => stepInTable(-Infinity),
  End: () => stepInTable(Infinity),
});
