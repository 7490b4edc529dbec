// The plot's axes: slots for layers or modules along it, and round figures up its side.

const layerSlots = () =>
  view.own.map((layer) => ({
    name: layer.name,
    label: (room) => shortLayerName(layer.name, room, view.module),
    layers: [layer],
    pick: () => choose(layer),
  }));

const moduleLabel = (path) => (room) => moduleName(shortModuleName(path, room, view.module));

const moduleSlots = () =>
  byModule(view.own, partsOf(view.module).length + 1).map(({ path, members }) => ({
    name: moduleName(path),
    label: moduleLabel(path),
    layers: members,
    pick: () => enter(path),
  }));

// The names under the plot. Each spans `count` slots from `start`, and stays within them.
function spansOf(slots, pitch) {
  if (view.by === "by module" || pitch >= 64) {
    return slots.map(({ name, label }, start) => ({ name, label, start, count: 1 }));
  }
  let end = 0;
  return runsIn(view.own, view.module).map(({ path, members: { length: count } }) => ({
    name: moduleName(path),
    label: moduleLabel(path),
    start: (end += count) - count,
    count,
  }));
}

// Round ticks that span the values, and where a value lies among them, from 0 to 1.
// What lies beyond, such as infinity or a logarithm of zero, goes to the edge.
function axisFor(values, { isLogarithmic, show }) {
  const mapped = isLogarithmic ? (value) => Math.max(Math.log10(value), -12) : (value) => value;
  const known = values.filter((value) => value && Number.isFinite(value)).map(mapped);
  if (!isLogarithmic || !known.length) known.push(0);
  const [least, most] = [smallest(known), largest(known)];
  const rough = (most - least) / 4 || 1;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const round = unit * [1, 2, 5, 10].find((times) => times * unit >= rough);
  const step = isLogarithmic ? Math.ceil(rough) : round;
  const low = Math.floor(least / step) * step;
  const count = Math.max(1, Math.ceil((most - low) / step));
  const tick = (at) => (isLogarithmic ? `1e${at}` : show(at).replace(/\.0+(?!\d)/, "") || "0");
  return {
    ticks: Array.from({ length: count + 1 }, (_, n) => [n / count, tick(low + n * step)]),
    part: (value) => clamp((mapped(value) - low) / (count * step), 0, 1),
  };
}
