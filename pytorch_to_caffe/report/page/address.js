// Keeps the selection in the address, so that links and the Back button work.

function addressOf({ layer, module, step, query }) {
  const parts = { layer: layer?.name, module, step: step?.name, search: query };
  return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
}

let shownAddress = null;

// One action may change the view several times, so the address follows when the action ends.
// Typing and the arrow keys leave no trail in the history.
function keepAddress() {
  const isStride = event?.type === "input" || event?.key?.startsWith("Arrow");
  queueMicrotask(() => {
    const address = addressOf(view);
    if (address === shownAddress) return;
    history[isStride || shownAddress === null ? "replaceState" : "pushState"](null, "", address);
    shownAddress = address;
  });
}

// A name that this report lacks is passed over.
function followAddress() {
  const parts = new URLSearchParams(location.hash.slice(1));
  const module = modules.has(parts.get("module")) ? parts.get("module") : "";
  shownAddress = null;
  choose(null);
  search(parts.get("search") ?? "");
  enter(module);
  if (steps.has(parts.get("step"))) chooseStep(steps.get(parts.get("step")));
  choose(layersByName.get(parts.get("layer")) ?? null);
}
