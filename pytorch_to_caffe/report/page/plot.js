// One measure along the depth of the chosen module, by layer or by the modules inside it.

const PLOT_HEIGHT = 124;

function drawPlot() {
  const { measure } = view;
  const names = measures.map(({ name }) => name);
  drawChoice(byId("measures"), names, measure.name, (it) => update({ measure: measureNamed(it) }));
  drawChoice(byId("grouping"), ["by layer", "by module"], view.by, (by) => update({ by }));
  const slots = view.by === "by layer" ? layerSlots() : moduleSlots();
  for (const slot of slots) slot.value = figureOf(slot.layers, measure);

  const width = byId("plot").clientWidth;
  const [left, right, top, bottom] = [48, width - 4, 14, PLOT_HEIGHT - 22];
  const pitch = (right - left) / (slots.length || 1);
  const axis = axisFor([measure.limit, ...slots.map((slot) => slot.value)], measure);
  const level = (part) => bottom - (bottom - top) * part;
  const y = (value) => level(axis.part(value));
  slots.forEach((slot, n) => (slot.x = left + (n + 0.5) * pitch));
  const label = (text, x, y, anchor, kind) =>
    svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
  const rule = (kind, y) => svg("path", { class: kind, d: `M${left} ${y}H${right}` });

  // All marks of a kind are one path, which keeps thousands of layers quick.
  const isBars = measure.combine === sum;
  const thickness = isBars ? clamp(pitch * 0.75, 1, 36) : clamp(pitch * 0.9, 3, 8);
  const mark = ({ x, value }) => `M${x} ${y(value)}${isBars ? `V${bottom}` : "h0"}`;
  const kindOf = (slot) => {
    if (!slot.layers.some((layer) => matches(layer, view.query))) return "missed";
    return measure.limit !== undefined && slot.layers.some(isPastTolerance) ? "past" : "plain";
  };
  const measured = slots.filter((slot) => slot.value !== null);
  const marks = ["missed", "plain", "past"].map((kind) =>
    svg("path", {
      class: `${isBars ? "bars" : "dots"} ${kind}`,
      "stroke-width": thickness,
      d: measured
        .filter((slot) => kindOf(slot) === kind)
        .map(mark)
        .join(""),
    }),
  );
  const trend = measured.map(({ x, value }) => `${x},${y(value)}`).join(" ");
  const strip = (kind, fits) =>
    svg("path", {
      class: `strip ${kind}`,
      "stroke-width": Math.max(pitch, 1.5),
      d: slots.map((slot) => (slot.layers.some(fits) ? `M${slot.x} ${bottom + 2}v4` : "")).join(""),
    });

  const captions = spansOf(slots, pitch).map(({ name, label: fitted, start, count }) => {
    const [x, wide] = [left + start * pitch, count * pitch];
    const text = wide >= 24 && fitted((wide - 4) * 1.2); // it is measured in the larger type
    if (!text) return null;
    return svg(
      "g",
      { class: "span" },
      svg("title", {}, name),
      svg("path", { class: "trend", d: `M${x + 1} ${bottom + 6}v3h${wide - 2}v-3` }),
      label(text, x + wide / 2, PLOT_HEIGHT - 2, "middle"),
    );
  });

  function flag(layer, kind, height) {
    const slot = slots.find((it) => it.layers.includes(layer));
    if (!slot) return null;
    const [shift, anchor] = slot.x > width / 2 ? [-5, "end"] : [5, "start"];
    return svg(
      "g",
      { class: `flag ${kind}`, "data-layer": layer.name },
      svg("title", {}, layer.name),
      svg("path", { d: `M${slot.x} ${height - 9}V${bottom}` }),
      label(shortLayerName(layer.name, width / 2), slot.x + shift, height, anchor),
    );
  }

  const slotAt = ({ clientX }) => {
    const x = clientX - byId("plot").getBoundingClientRect().left;
    const nearer = (a, b) => (Math.abs(b.x - x) < Math.abs(a.x - x) ? b : a);
    return measured.length ? measured.reduce(nearer) : null;
  };
  const describe = (slot) =>
    redraw(
      byId("caption"),
      slot ? `${slot.name}: ${measure.show(slot.value) || 0}` : measure.caption,
    );
  describe(null);
  redraw(
    byId("plot"),
    svg(
      "svg",
      {
        width,
        height: PLOT_HEIGHT,
        role: "img",
        "aria-label": `${measure.name} ${view.by}`,
        onclick: (event) => slotAt(event)?.pick(),
        onpointermove: (event) => describe(slotAt(event)),
        onpointerleave: () => describe(null),
      },
      axis.ticks.map(([part, text]) => [
        rule("grid", level(part)),
        label(text, left - 6, level(part) + 3, "end"),
      ]),
      measure.limit !== undefined && [
        rule("limit", y(measure.limit)),
        label("tolerance", left + 2, y(measure.limit) - 3, "start"),
      ],
      !isBars && svg("polyline", { class: "trend", points: trend }),
      marks,
      [strip("green", (layer) => deviceOf(layer) === CHIP), strip("orange", isOnHost)],
      captions,
      flag(culprit, classes({ culprit: true, chosen: view.layer === culprit }), 9),
      view.layer !== culprit && flag(view.layer, "chosen", culprit ? 21 : 9),
    ),
  );
}
