// The graph of the chosen module or step.

const ZOOMS = [0.5, 0.65, 0.8, 1, 1.25];

// A name that is too long for one line gives its first parts to the second line.
function splitName(name, room, prefix) {
  const start = prefix && name.startsWith(`${prefix}.`) ? prefix.length + 1 : 0;
  const cuts = [...name.matchAll(/\.(?=\D)/g)].map(({ index }) => index).filter((at) => at > start);
  if (!cuts.length || widthOf(name.slice(start)) <= room)
    return [shortLayerName(name, room, prefix)];
  const head = name.slice(0, cuts.find((at) => widthOf(name.slice(at + 1)) <= room) ?? cuts.at(-1));
  return [shortLayerName(name, room, head), `in ${shortModuleName(head, room, prefix)}`];
}

const isModule = ({ kind, members }) => kind === "layer" && members.length > 1;
const isChosen = ({ kind, members }) => kind === "layer" && members.includes(view.layer);

// A node's two lines.
function nodeLines(node, room) {
  const { kind, layer, members, path } = node;
  if (isModule(node)) {
    const about = [modules.get(path).type, plural(members.length, "layer")];
    return [moduleName(shortModuleName(path, room, view.module)), about.join(" · ")];
  }
  if (kind === "output") return [clipped([...layer.outputs].join(", "), room), "output of the net"];
  const [name, head] = splitName(layer.name, room, kind === "layer" ? view.module : "");
  const shape = format.shapes(layer.shapes.slice(0, 1));
  const marks = [layer === culprit && "diverges first", view.borrowed.has(layer) && "borrowed"];
  const about = {
    layer: [...marks, isOnHost(layer) && HOST, layer.type, shape],
    source: ["outside", shape],
    readers: [members.length > 1 ? `and ${members.length - 1} more outside` : "outside"],
  };
  return [name, [head, ...about[kind]].filter(Boolean).join(" · ")];
}

function drawNode(node, { wide, x, y }) {
  const { kind, layer, members, path } = node;
  const isLegible = view.zoom > 0.25; // thousands of labels that nobody can read only cost time
  const [name, about] = isLegible ? nodeLines(node, wide - 12) : [];
  const flags = {
    chosen: isChosen(node),
    module: isModule(node),
    host: members.every(isOnHost),
    culprit: members.includes(culprit),
    borrowed: members.every((it) => view.borrowed.has(it)),
    missed: !members.some((it) => matches(it, view.query)),
  };
  const names = isModule(node) ? [moduleName(path)] : members.map((it) => it.name);
  return svg(
    "g",
    {
      class: kind === "layer" ? `node ${toneOf(...members)} ${classes(flags)}` : `stub ${kind}`,
      "data-layer": layer.name,
      transform: `translate(${x(node)} ${y(node.row)})`,
      onclick: () => dragged < 5 && (isModule(node) ? enter(path) : choose(layer)),
    },
    svg("title", {}, [...names, about].filter(Boolean).join("\n")),
    svg("rect", { x: -wide / 2, width: wide, height: NODE_HEIGHT, rx: kind === "layer" ? 5 : 15 }),
    isLegible && [
      svg("text", { y: 13.5 }, name),
      svg("text", { y: 26, class: "about" }, clipped(about, (wide - 10) * 1.2)),
    ],
  );
}

const graphPane = new Pane("graph", PITCH, (from, to) => {
  const { nodes, bands, rowCount } = view.layout;
  const geometry = graphGeometry();
  const { width, y } = geometry;
  const wire = (source, reader) =>
    svg("path", {
      class: classes({ wire: true, chosen: isChosen(source) || isChosen(reader) }),
      "data-from": source.layer.name,
      "data-to": reader.kind === "output" ? undefined : reader.layer.name,
      d: wirePath(source, reader, geometry),
    });
  const wires = nodes
    .filter((node) => node.row < to && node.end >= from)
    .flatMap((node) => node.readers.map((reader) => wire(node, reader)))
    .sort((a, b) => a.classList.length - b.classList.length); // the chosen ones on top
  const band = ({ step, from, to }) =>
    svg("rect", {
      class: `band ${step.device}`,
      y: y(from) - 6,
      width,
      height: (to - from + 1) * PITCH - 4,
    });
  const bandLabel = ({ step, from }) =>
    svg(
      "text",
      { class: `band-label ${step.device}`, x: MARGIN, y: y(from) + 12 },
      clipped(`${step.name}, on the ${step.device}`, width - 40),
    );
  redraw(
    byId("graph"),
    svg(
      "svg",
      {
        width: Math.floor(width * view.zoom),
        height: y(rowCount) * view.zoom,
        viewBox: `0 0 ${width} ${y(rowCount)}`,
      },
      bands.map(band),
      wires,
      bands.map(bandLabel),
      nodes.filter(({ row }) => from <= row && row < to).map((node) => drawNode(node, geometry)),
    ),
  );
});

function drawGraph() {
  const names = Object.keys(colourings).filter((name) => colourings[name]);
  drawChoice(byId("colourings"), names, view.colouring, (colouring) => update({ colouring }));
  const entry = ([label, tone]) => html("span", {}, swatch(tone), label);
  redraw(byId("legend"), colourings[view.colouring].map(entry));
  const above = view.step ? [""] : ancestorsOf(view.module);
  const own = (path) => moduleName(partsOf(path).at(-1));
  const link = (path) => [
    html("button", { class: "link", "data-key": path, onclick: () => enter(path) }, own(path)),
    " › ",
  ];
  redraw(byId("scope"), above.map(link), html("b", {}, view.step?.name ?? own(view.module)));
  if (view.isFitted) view.zoom = fittingZoom();
  byId("fit").setAttribute("aria-pressed", view.isFitted);
  byId("collapse").setAttribute("aria-pressed", view.isCollapsed);
  byId("zoom-out").setAttribute("aria-disabled", view.zoom <= ZOOMS[0]);
  byId("zoom-in").setAttribute("aria-disabled", view.zoom === ZOOMS.at(-1));
  graphPane.pitch = PITCH * view.zoom;
  graphPane.refresh();
}

function zoomBy(notches) {
  const { scrollTop, clientHeight } = graphPane.element;
  const middle = Math.floor((scrollTop + clientHeight / 2) / graphPane.pitch);
  const zooms = unique([...ZOOMS, view.zoom]).sort((a, b) => a - b);
  update({ zoom: neighbour(zooms, view.zoom, notches), isFitted: false });
  if (view.layer) revealNode(view.layer);
  else if (scrollTop) graphPane.reveal(middle, Infinity);
}

function reshape(changes) {
  update(changes);
  if (view.layer) revealNode(view.layer);
}

function revealNode(layer) {
  const node = view.layout.byLayer.get(layer);
  const { element } = graphPane;
  const { x, wide } = graphGeometry();
  const centred = x(node) * view.zoom - element.clientWidth / 2;
  const slack = (element.clientWidth - wide * view.zoom) / 2;
  if (Math.abs(centred - element.scrollLeft) > slack) element.scrollLeft = centred;
  graphPane.reveal(node.row, 1);
}

// Up and down follow the wires. Left and right go to the branch beside.
function moveInGraph(rows, columns) {
  const here = view.layout.byLayer.get(view.layer);
  if (!here) return choose(view.scope[0] ?? null);
  const isBeside = (node) => node.row === here.row && (node.column - here.column) * columns > 0;
  const near = columns
    ? view.layout.nodes.filter(isBeside)
    : rows > 0
      ? here.readers
      : here.sources;
  const distance = (node) => Math.abs(node.row - here.row) + Math.abs(node.column - here.column);
  const [next] = [...near].sort((a, b) => distance(a) - distance(b));
  if (next) choose(next.layer);
}

byId("graph").onkeydown = onKeys({
  ArrowUp: () => moveInGraph(-1, 0),
  ArrowDown: () => moveInGraph(1, 0),
  ArrowLeft: () => moveInGraph(0, -1),
  ArrowRight: () => moveInGraph(0, 1),
});

byId("zoom-out").onclick = () => zoomBy(-1);
byId("zoom-in").onclick = () => zoomBy(1);
byId("fit").onclick = () => reshape({ isFitted: !view.isFitted, zoom: 1 });
byId("collapse").onclick = () => reshape({ isCollapsed: !view.isCollapsed });

// Dragging moves the graph, and chooses nothing.
let dragged = 0;
byId("graph").onpointerdown = () => (dragged = 0);
byId("graph").onpointermove = ({ buttons, pointerType, target, movementX, movementY }) => {
  if (buttons === 1 && pointerType === "mouse" && target.closest("svg")) {
    byId("graph").scrollBy(-movementX, -movementY);
    dragged += Math.abs(movementX) + Math.abs(movementY);
  }
};
