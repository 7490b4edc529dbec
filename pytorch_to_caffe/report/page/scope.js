// Which layers a module or a step shows.

// A module such as an activation may be called from many places, and has one path for them all.
const sharedModules = new Set();
const seenModules = new Set();
layers.forEach(({ origin: { module } }, n) => {
  const isBack = seenModules.has(module) && layers[n - 1].origin.module !== module;
  if (isBack && !modules.get(module).children.length) sharedModules.add(module);
  seenModules.add(module);
});
const isShared = (layer) => sharedModules.has(layer.origin.module);

// Other modules' layers that do some of a module's work: those that it was folded into, and those
// of shared modules that run between its own.
function borrowedBy({ path, children, layers: names, absorbed_by }) {
  const [from, to] = named([names[0], names.at(-1)]).map((layer) => layers.indexOf(layer));
  const isForeign = (layer) => !lineageOf(layer.origin.module).includes(path);
  const between = children.length ? layers.slice(from, to).filter(isShared).filter(isForeign) : [];
  return new Set([...named(absorbed_by), ...between]);
}

function scopeOf({ module: path, step }) {
  const module = modules.get(path);
  const own = step ? layers.filter((layer) => layer.step === step.name) : named(module.layers);
  const borrowed = borrowedBy(module);
  const members = new Set([...own, ...borrowed]);
  const scope = layers.filter((layer) => members.has(layer));
  return { own, borrowed, scope };
}

// The modules that show a layer among a few others, from the model inwards.
// A shared module's layer is at home with the layer that ran before it.
function modulesAround(layer) {
  const home = layers.slice(0, layers.indexOf(layer) + 1).findLast((it) => !isShared(it)) ?? layer;
  const shows = (module) => module.layers.includes(layer.name) || borrowedBy(module).has(layer);
  return lineageOf(home.origin.module).filter(
    (path) => !path || (modules.get(path).layers.length > 3 && shows(modules.get(path))),
  );
}

// The layers by the modules of one level. One that holds most of them gives way to those inside it.
function byModule(some, depth, whole = some.length) {
  const groups = new Map();
  for (const layer of some) {
    const path = partsOf(layer.origin.module).slice(0, depth).join(".");
    if (!groups.has(path)) groups.set(path, []);
    groups.get(path).push(layer);
  }
  return [...groups].flatMap(([path, members]) => {
    const isDivisible = members.some((layer) => layer.origin.module !== path);
    const givesWay = isDivisible && members.length > whole / 2;
    return givesWay ? byModule(members, depth + 1, whole) : { path, members };
  });
}

// The same, cut wherever a layer of another module runs in between.
function runsIn(some, module) {
  const groups = byModule(some, partsOf(module).length + 1);
  const paths = new Map(groups.flatMap(({ path, members }) => members.map((it) => [it, path])));
  const runs = [];
  for (const layer of some) {
    const path = (isShared(layer) ? runs.at(-1)?.path : null) ?? paths.get(layer);
    if (path !== runs.at(-1)?.path) runs.push({ path, members: [] });
    runs.at(-1).members.push(layer);
  }
  return runs;
}
