// All that is known about the chosen layer.

const linkTo = (key, text, onclick) =>
  html("button", { class: "link", "data-key": key, onclick }, wrappable(text));
const layerLink = (role) => (layer) =>
  linkTo(`${role} ${layer.name}`, layer.name, () => choose(layer));
const moduleLink = (path) => linkTo(`module ${path}`, moduleName(path), () => enter(path));
const lines = (items) => items.length > 0 && items.map((item) => html("div", {}, item));

function factsOf(layer) {
  const { origin, error, time_ms } = layer;
  const rounding = layer.int8 ?? {};
  const step = steps.get(layer.step);
  const device = deviceOf(layer);
  const reason = layer.cpu_reason ?? step?.reasons.join("; ");
  const isLater = layer === culprit && isMeasuredLater;
  const grid = [
    rounding.bits && `${rounding.bits} bits`,
    Number.isInteger(rounding.position) && `position ${rounding.position}`,
  ];
  const absorbed = unique(layer.absorbed.map((it) => `${it.call} in ${moduleName(it.module)}`));
  return {
    "Fed by": lines(layer.sources.map(layerLink("source"))),
    Feeds: lines([
      ...layer.readers.map(layerLink("reader")),
      ...[...layer.outputs].map((blob) => `the output ${blob}`),
    ]),
    "Runs on": device && [`the ${device}`, step && `, in ${step.name}`, reason && `: ${reason}`],
    Error: error !== null && [
      format.error(error),
      isLater && `, measured later, in the blob ${divergence.blob}`,
      layer.cosine !== null && `, cosine ${layer.cosine.toFixed(6)}`,
    ],
    Time:
      time_ms !== null &&
      `${format.time(time_ms)} ms, ${format.share(time_ms / (total.time_ms || 1))}`,
    Estimate: layer.estimated_ms > 0 && `${format.time(layer.estimated_ms)} ms`,
    Blame: format.share(rounding.blame),
    Cause: rounding.cause,
    SNR: format.decibels(rounding.snr_db),
    Range: format.span(rounding.low ?? layer.low, rounding.high ?? layer.high),
    Learnt: format.span(rounding.learnt_low, rounding.learnt_high),
    Grid: grid.filter(Boolean).join(", "),
    Borrowed: view.borrowed.has(layer) && `it counts under ${moduleName(origin.module)}`,
    Call: [`${origin.call} in `, moduleLink(origin.module)],
    Absorbed: lines(absorbed),
    Reads: lines(layer.bottoms.map(wrappable)),
    Weights: layer.weight_blob && wrappable(layer.weight_blob),
    Writes: lines(layer.tops.map((top, n) => `${top} (${format.shapes([layer.shapes[n]])})`)),
    Params: format.count(layer.parameters),
    MACs: format.count(layer.macs),
  };
}

function drawDetails() {
  const { layer } = view;
  byId("details").hidden = !layer;
  if (!layer) return;
  const { origin } = layer;
  const place = html("span", { class: "faint" }, placeOf(origin));
  const fact = ([term, text]) => text && [html("dt", {}, term), html("dd", {}, text)];
  const surround = () => {
    search("");
    enter(modulesAround(layer).at(-1));
    choose(layer);
    revealCard("graph-card");
  };
  redraw(
    byId("details"),
    html(
      "button",
      { class: "close", "aria-label": "Close the details", onclick: closeDetails },
      "✕",
    ),
    html(
      "h2",
      {},
      wrappable(layer.name),
      " ",
      layer === culprit && tag("culprit", "diverges first"),
    ),
    html(
      "p",
      {},
      html("span", { class: "faint" }, layer.type),
      " · ",
      linkTo("surroundings", "Show surroundings", surround),
    ),
    origin.file && html("code", { title: origin.file }, place, origin.source),
    html("dl", {}, Object.entries(factsOf(layer)).map(fact)),
  );
}

function closeDetails() {
  if (byId("details").contains(document.activeElement)) {
    byId("layers").focus({ preventScroll: true });
    focusChosen(byId("layers"));
  }
  choose(null);
}
