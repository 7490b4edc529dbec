// Where the graph's nodes and wires go. Data flows down, and branches lie side by side in columns.
// A wire that skips rows runs in a lane between the columns, so it never crosses a node.

// A node is a run of layers, or a stub for what lies outside: "source", "readers" or "output".
// A run has one layer unless the graph is collapsed. Its last layer stands for it.
function nodesFor(runs) {
  const inside = new Set(runs.flatMap((run) => run.members));
  const nodes = [];
  const byLayer = new Map();
  const add = (kind, layer, sources, more) => {
    const node = { kind, layer, sources, members: [layer], readers: [], ...more };
    for (const source of sources) source.readers.push(node);
    nodes.push(node);
    return node;
  };
  for (const run of runs) {
    const { members } = run;
    const sources = members.flatMap((layer) => layer.sources);
    for (const source of sources) {
      if (!inside.has(source) && !byLayer.has(source)) byLayer.set(source, add("source", source, []));
    }
    const earlier = unique(sources.map((source) => byLayer.get(source))).filter(Boolean);
    const node = add("layer", members.at(-1), earlier, run);
    for (const layer of members) byLayer.set(layer, node);
    const readers = unique(members.flatMap((it) => it.readers)).filter((it) => !inside.has(it));
    if (readers.length) add("readers", readers[0], [node], { members: readers });
    for (const layer of members) if (layer.outputs.size) add("output", layer, [node]);
  }
  return { nodes, byLayer };
}

// Gives each node its row, and returns the band of rows that each step of a deployment takes.
function assignRows(nodes) {
  const bands = [];
  let last = -1;
  for (const node of nodes) {
    const { step } = node;
    if (step && step !== bands.at(-1)?.step) {
      bands.push({ step, from: last + 1 }); // its first row holds its label
    }
    const floor = bands.length ? bands.at(-1).from + 1 : 0;
    node.row = largest([floor, ...node.sources.map((source) => source.row + 1)]);
    node.isConstant =
      node.kind === "layer" &&
      node.members.every((layer) => layer.type !== "Input") &&
      node.sources.every((source) => source.isConstant);
    last = Math.max(last, node.row);
    if (bands.length) bands.at(-1).to = last;
  }
  // Constants and stubs move down to their first reader.
  for (const node of [...nodes].reverse()) {
    node.reach = 1 + largest([0, ...node.readers.map((reader) => reader.reach)]);
    const canSink = node.isConstant || (node.kind === "source" && !bands.length);
    if (canSink && node.readers.length) node.row = smallest(node.readers.map((it) => it.row)) - 1;
  }
  return bands;
}

// A chain keeps its column. Where it forks the longest branch does, and the others move right.
function assignColumns(nodes) {
  const rows = [];
  for (const node of nodes) (rows[node.row] ??= []).push(node);
  const lowest = [];
  rows.forEach((row) => {
    for (const node of row) {
      const flowing = node.sources.filter((source) => !source.isConstant);
      const sources = flowing.length ? flowing : node.sources;
      const first = node.isConstant ? 1 : 0;
      node.wanted = sources.length ? smallest(sources.map((source) => source.column)) : first;
      node.continues = sources.includes(lowest[node.wanted]);
    }
    row.sort(
      (a, b) =>
        b.continues - a.continues ||
        a.isConstant - b.isConstant ||
        a.wanted - b.wanted ||
        b.reach - a.reach,
    );
    for (const node of row) {
      node.column = node.wanted;
      while (lowest[node.column]?.row === node.row) node.column++;
      if (lowest[node.column]) lowest[node.column].below = node;
      lowest[node.column] = node;
    }
  });
  return { rowCount: rows.length, columnCount: lowest.length };
}

// Gives a lane to each node whose wire cannot run straight down. Short wires get the inner ones.
// Returns the lanes to the right of each column, each as the rows that it takes.
function assignLanes(nodes, columnCount) {
  const gutters = Array.from({ length: columnCount }, () => []);
  for (const node of nodes) node.end = largest(node.readers.map((reader) => reader.row));
  const blocked = nodes.filter((node) => node.below?.row < node.end);
  for (const node of blocked.sort((a, b) => a.end - a.row - (b.end - b.row))) {
    const goesLeft = node.readers.find((reader) => reader.row === node.end).column < node.column;
    node.gutter = node.column - goesLeft;
    const lanes = gutters[node.gutter];
    const rows = Array.from({ length: node.end - node.row + 1 }, (_, n) => node.row + n);
    node.lane = [...lanes, new Set()].findIndex((lane) => !rows.some((row) => lane.has(row)));
    lanes[node.lane] ??= new Set();
    for (const row of rows) lanes[node.lane].add(row);
  }
  return gutters;
}

function layOut({ scope, module, isCollapsed }) {
  const alone = (layer) => ({ members: [layer], step: !isCollapsed && steps.get(layer.step) });
  const folded = (run) => (run.path === module ? run.members.map(alone) : run);
  const runs = isCollapsed ? runsIn(scope, module).flatMap(folded) : scope.map(alone);
  const { nodes, byLayer } = nodesFor(runs);
  const bands = assignRows(nodes);
  const { rowCount, columnCount } = assignColumns(nodes);
  return { nodes, byLayer, bands, rowCount, gutters: assignLanes(nodes, columnCount) };
}
