// The one state from which every view is drawn, and the ways to change it.

const firstOf = (names, exists) => [...(culprit ? ["Error"] : []), ...names].find(exists);

const view = {
  module: "",
  step: null,
  layer: null,
  query: "",
  open: openAtFirst(),
  listed: null,
  order: null,
  zoom: 1,
  isFitted: false,
  isCollapsed: false,
  by: "by layer",
  measure: measureNamed(firstOf(["Blame", "SNR", "Time", "Error", "MACs"], measureNamed)),
  colouring: firstOf(["Device", "Blame", "Time", "Type"], (name) => colourings[name]),
};

function update(changes) {
  const before = { ...view };
  Object.assign(view, changes);
  const hasMoved = !view.scope || view.module !== before.module || view.step !== before.step;
  if (hasMoved) Object.assign(view, scopeOf(view));
  if (hasMoved || view.isCollapsed !== before.isCollapsed) view.layout = layOut(view);
  view.rows = sorted(hitsAmong(view.scope, view.query), view.order);
  if (!view.scope.includes(view.layer)) view.layer = null;
  if (hasMoved) graphPane.element.scrollTo(0, 0);
  if (hasMoved || view.query !== before.query) tablePane.element.scrollTop = 0;
  drawDetails();
  drawSteps();
  treePane.refresh();
  drawGraph();
  drawPlot();
  drawTable();
  if (view.layer && hasMoved) reveal(view.layer);
  keepAddress();
}

// In a narrow window the cards lie one under another.
function revealCard(id) {
  const main = byId(id).parentElement;
  main.scrollTop = byId(id).offsetTop - main.offsetTop;
}

function reveal(layer) {
  revealNode(layer);
  if (view.rows.includes(layer)) tablePane.reveal(view.rows.indexOf(layer) + 1, 1);
}

// Chooses a layer in every view. If it lies outside the module or the step, they follow it.
function choose(layer) {
  if (!layer) return update({ layer });
  if (!matches(layer, view.query)) search("");
  const changes = { layer };
  if (!view.scope.includes(layer)) {
    const level = partsOf(view.module).length;
    changes.module = modulesAround(layer).findLast((path) => partsOf(path).length <= level);
    changes.step = (view.step && steps.get(layer.step)) ?? null;
  }
  for (const path of ancestorsOf(layer.origin.module)) view.open.add(path);
  update(changes);
  reveal(layer);
  revealModule(layer.origin.module);
  byId("details").scrollTop = 0;
}

function enter(module) {
  if (view.listed && !view.listed.has(module)) search("");
  for (const path of ancestorsOf(module)) view.open.add(path);
  update({ module, step: null });
  revealModule(module);
}

// A search covers the whole net. When it ends, the chosen layer stays in sight.
function search(text) {
  byId("search").value = text;
  const query = text.trim().toLowerCase();
  if (query === view.query) return;
  treePane.element.scrollTop = 0;
  if (query) {
    const stays = view.layer && matches(view.layer, query) && !layers.some(isNamed(query));
    const layer = stays ? view.layer : null;
    update({ query, layer, module: "", step: null, ...searchTree(query) });
    if (view.rows.length) revealNode(layer ?? view.rows[0]);
    revealCard("table-card");
  } else {
    update({ query, listed: null, open: new Set([...openAtFirst(), ...ancestorsOf(view.module)]) });
    if (view.layer) choose(view.layer);
  }
}

function onKey(event) {
  if (byId("sheet").open) return;
  if (event.key === "Escape" && view.layer) closeDetails();
  else if (event.key === "Escape" && view.query) search("");
  else if (event.key === "/" && event.target !== byId("search")) byId("search").select();
  else return;
  event.preventDefault();
}

function toNextHit() {
  const { rows, layer } = view;
  const typed = layersByName.get(byId("search").value.trim()) ?? rows.find(isNamed(view.query));
  choose((!layer && typed) || (rows[(rows.indexOf(layer) + 1) % rows.length] ?? null));
}

function toggleWide() {
  byId("widen").textContent = document.body.classList.toggle("wide") ? "Narrow" : "Widen";
  update({});
  if (view.layer) reveal(view.layer);
}

drawFigures();
drawAnswer();
drawRemarks();
update({});
if (location.hash) followAddress();
else if (culprit) choose(culprit);
byId("search").oninput = (event) => search(event.target.value);
byId("search").onkeydown = onKeys({ Enter: toNextHit });
byId("widen").onclick = toggleWide;
document.onkeydown = onKey;
window.onpopstate = followAddress;
window.onresize = () => update({});
