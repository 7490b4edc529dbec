// Names and figures as people read them.

function scaled(number, step, units) {
  const power = Math.min(Math.floor(Math.log(number) / Math.log(step)), units.length - 1);
  return power > 0 ? (number / step ** power).toFixed(1) + units[power] : number + units[0];
}

const orBlank = (show) => (number) =>
  typeof number === "number" ? show(number).replace("Infinity", "∞") : "";

const format = {
  count: (n) => (n ? scaled(Math.round(n), 1000, ["", " k", " M", " G", " T"]) : ""),
  size: (n) => (n ? scaled(n, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]) : ""),
  time: orBlank((ms) => ms.toFixed(ms < 1 ? 3 : 2)),
  error: orBlank((error) => (error ? error.toExponential(1).replace("e+0", "") : "0")),
  share: orBlank((share) => `${(100 * share).toFixed(1)}%`),
  decibels: orBlank((ratio) => `${ratio.toFixed(1)} dB`),
  number: orBlank((number) => `${Number(number.toPrecision(4))}`),
  span: (low, high) => format.number(low) && `${format.number(low)} to ${format.number(high)}`,
  shapes: (shapes) => shapes.map((shape) => shape.join("×") || "scalar").join(", "),
};

const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `12px ${getComputedStyle(document.body).fontFamily}`;
const widthOf = (text) => ruler.measureText(text).width;

// The start of a text, as much as fits in `room` pixels.
function clipped(text, room) {
  if (widthOf(text) <= room) return text;
  let length = Math.min(text.length, Math.ceil(room / 3));
  while (length > 1 && widthOf(`${text.slice(0, length)}…`) > room) length--;
  return `${text.slice(0, length)}…`;
}

// For each name, the positions at which it first differs from some other name.
function forksOf(names) {
  const sorted = unique(names).sort();
  const forks = new Map(sorted.map((name) => [name, new Set()]));
  for (const order of [sorted, [...sorted].reverse()]) {
    let open = [];
    order.slice(1).forEach((name, before) => {
      let at = 0;
      while (at < name.length && name[at] === order[before][at]) at++;
      open = [...open.filter((position) => position < at), at];
      for (const position of open) forks.get(name).add(position);
    });
  }
  return forks;
}

// Returns a function that fits one of `names` in `room` pixels, leaving out what it has of `prefix`.
// Words that tell no names apart go first. Others keep their digits and the letters that differ.
function shortener(names) {
  const forks = forksOf(names);
  return (name, room, prefix = "") => {
    const start = prefix && name.startsWith(`${prefix}.`) ? prefix.length + 1 : 0;
    const words = [...name.matchAll(/[^._]+|[._]/g)].filter((word) => word.index >= start);
    const texts = words.map(([text]) => text);
    const joined = () => texts.join("").replace(/[._]?…[._…]*/g, "…");
    const matters = (letter, at) => forks.get(name)?.has(at) || /[\d._]/.test(letter);
    const cut = (word, keep) =>
      word[0].replace(/./gsu, (it, n) => (n < keep || matters(it, word.index + n) ? it : "…"));
    const last = words.length - 1;
    const passes = [
      (word, n) => n < last - 2 && /^…+$/.test(cut(word, 0)) && "…",
      (word, n) => n < last && word[0].length > 5 && texts[n] !== "…" && cut(word, 4),
      (word, n) => n === last && cut(word, 8),
      (word, n) => word[0].length > 2 && texts[n] !== "…" && cut(word, 1),
    ];
    for (const shorten of passes) {
      for (const [n, word] of words.entries()) {
        if (widthOf(joined()) <= room) return joined();
        texts[n] = shorten(word, n) || texts[n];
      }
    }
    return clipped(joined(), room);
  };
}

const shortLayerName = shortener([...layersByName.keys()]);
const shortModuleName = shortener([...modules.keys()]);
