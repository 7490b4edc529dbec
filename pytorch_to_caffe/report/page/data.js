"use strict";
// The report's data, with the links that the views follow.

// JSON writes the numbers that it lacks as strings.
const FIGURE = /^(error|tolerance|cosine|snr_db|value|limit|(learnt_)?(low|high))$/;
const NOT_FINITE = new Map([
  ["inf", Infinity],
  ["-inf", -Infinity],
  ["nan", null],
]);
const report = JSON.parse(document.getElementById("report").textContent, (key, value) =>
  NOT_FINITE.has(value) && FIGURE.test(key) ? NOT_FINITE.get(value) : value,
);
const { layers, total, verification } = report;

const layersByName = new Map(layers.map((layer) => [layer.name, layer]));
const modules = new Map(report.modules.map((module) => [module.path, module]));
const steps = new Map(report.steps.map((step) => [step.name, step]));
const named = (names) => names.map((name) => layersByName.get(name));

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const clamp = (number, low, high) => Math.min(Math.max(number, low), high);
const unique = (items) => [...new Set(items)];

const partsOf = (path) => (path ? path.split(".") : []);
const ancestorsOf = (path) => partsOf(path).map((_, n, parts) => parts.slice(0, n).join("."));
const lineageOf = (path) => [...ancestorsOf(path), path];
const moduleName = (path) => path || "(model)";
const callsOf = (layer) => [layer.origin, ...layer.absorbed];
const placeOf = ({ file, line }) => (file ? `${file.split(/[\\/]/).at(-1)}:${line}` : "");

for (const module of modules.values()) module.children = [];
for (const module of modules.values()) {
  modules.get(ancestorsOf(module.path).at(-1))?.children.push(module);
}

// In-place layers share a blob's name, so a layer is fed by the one that last wrote its bottom.
const writers = new Map();
for (const layer of layers) {
  const blobs = [...layer.bottoms, layer.weight_blob];
  layer.sources = unique(blobs.map((blob) => writers.get(blob)).filter(Boolean));
  layer.readers = [];
  layer.outputs = new Set(layer.tops);
  for (const source of layer.sources) source.readers.push(layer);
  for (const blob of layer.bottoms) writers.get(blob)?.outputs.delete(blob);
  for (const blob of layer.tops) writers.set(blob, layer);
}

const isTimed = total.time_ms !== null;
const isPlaced = steps.size > 0 || layers.some((layer) => layer.device);
const [CHIP, HOST] = steps.size ? ["chip", "host"] : ["accelerator", "CPU"];
const isOnHost = (layer) => layer.device === "cpu" || steps.get(layer.step)?.device === "host";
const deviceOf = (layer) => (isOnHost(layer) ? HOST : layer.device || layer.step ? CHIP : "");

// The layer to blame has no error of its own if its blob could only be read after later layers.
const divergence = verification?.first_divergence;
const culprit = layersByName.get(divergence?.layer);
const isMeasuredLater = culprit?.error === null;
if (isMeasuredLater) culprit.error = divergence.error;
const isPastTolerance = (layer) => Boolean(divergence) && layer.error > verification.tolerance;

function searchText(layer) {
  const types = (call) =>
    lineageOf(call.module)
      .slice(1)
      .map((path) => modules.get(path)?.type);
  const calls = callsOf(layer).map((it) => [it.module, types(it), it.call, placeOf(it), it.source]);
  const device = isOnHost(layer) ? "cpu host" : deviceOf(layer) && "accelerator chip";
  const notes = [device, layer.cpu_reason, layer.step, layer.int8?.cause];
  return [layer.name, layer.type, layer.tops, calls, notes].flat(3).join("\n").toLowerCase();
}

const matches = (layer, query) => !query || (layer.text ??= searchText(layer)).includes(query);
const isNamed = (query) => (layer) => layer.name.toLowerCase() === query;

// The layers that a search finds. One with exactly that name comes first.
function hitsAmong(some, query) {
  const hits = some.filter((layer) => matches(layer, query));
  return unique([...hits.filter(isNamed(query)), ...hits]);
}
