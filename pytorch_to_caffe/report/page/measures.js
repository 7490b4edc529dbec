// What layers can be plotted by and coloured by.

const int8 = (key) => (layer) => layer.int8?.[key] ?? null;
const isKnown = (of) => layers.some((layer) => of(layer) !== null);
const magnitude = (low, high) => (low === null ? null : Math.max(Math.abs(low), Math.abs(high)));

// `of` gives a layer's figure, and `combine` gives that of several.
const measures = [
  {
    name: "Error",
    caption: "Difference from PyTorch, relative to each tensor's largest value",
    of: (layer) => layer.error,
    combine: largest,
    show: format.error,
    isLogarithmic: true,
    limit: verification?.tolerance,
  },
  {
    name: "Blame",
    caption: "Share of the output's INT8 noise, when each layer alone is rounded",
    of: int8("blame"),
    combine: sum,
    show: format.share,
  },
  {
    name: "SNR",
    caption: "Signal to noise in INT8. Lower is worse",
    of: int8("snr_db"),
    combine: smallest,
    show: format.decibels,
  },
  {
    name: "Range",
    caption: "Largest magnitude that INT8 has to hold",
    of: (layer) =>
      magnitude(int8("low")(layer), layer.int8?.high) ??
      magnitude(int8("learnt_low")(layer), layer.int8?.learnt_high),
    combine: largest,
    show: format.number,
    isLogarithmic: true,
  },
  {
    name: "Time",
    caption: "Milliseconds",
    of: (layer) => layer.time_ms,
    combine: sum,
    show: format.time,
  },
  {
    name: "Estimate",
    caption: "Estimated milliseconds",
    of: (layer) => (isTimed ? null : (layer.estimated_ms ?? null)),
    combine: sum,
    show: format.time,
  },
  {
    name: "MACs",
    caption: "MACs",
    of: (layer) => layer.macs,
    combine: sum,
    show: format.count,
  },
].filter(({ of }) => isKnown(of));

const measureNamed = (name) => measures.find((measure) => measure.name === name);

function figureOf(some, { of, combine }) {
  const values = some.map(of).filter((value) => value !== null);
  return values.length ? combine(values) : null;
}

const ofType = (pattern) => (layer) => pattern.test(layer.type);

// Three tones for the layers that have the most of a measure.
function heat(name, unit = "") {
  const measure = measureNamed(name);
  if (!measure) return null;
  const most = largest(layers.map(measure.of));
  return Object.entries({ red: 0.5, orange: 0.2, yellow: 0.05 }).map(([tone, part]) => [
    `over ${measure.show(part * most)}${unit}`,
    tone,
    (layer) => measure.of(layer) > part * most,
  ]);
}

// Each colouring is a list of [label, tone, test]. A layer takes the first that fits.
const colourings = {
  Device: isPlaced && [
    [CHIP, "green", (layer) => deviceOf(layer) === CHIP],
    [HOST, "orange", isOnHost],
  ],
  Blame: heat("Blame"),
  Time: heat("Time", " ms"),
  Error:
    verification &&
    [
      divergence && ["diverges first", "red", (layer) => layer === culprit],
      divergence && ["past the tolerance", "orange", isPastTolerance],
      ["agrees", "green", (layer) => layer.error !== null],
      ["not compared", "grey", () => true],
    ].filter(Boolean),
  Type: [
    ["weights", "blue", ofType(/onvolution|InnerProduct|MatMul|LSTM|Embed/)],
    ["pooling", "yellow", ofType(/Pooling|Reduction/)],
    ["layout", "grey", ofType(/Input|Reshape|Flatten|Slice|Concat|Tile|Im2col|Permute|Silence/)],
    ["other", "green", () => true],
  ],
};

const toneOf = (...some) =>
  colourings[view.colouring].find(([, , fits]) => some.some(fits))?.[1] ?? "grey";
