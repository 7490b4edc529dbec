// The samples that INT8 harms most, each in float beside INT8.

function drawBox({ box: [left, top, right, bottom], score, class: kind }, width) {
  const place = { x: left, y: top, width: right - left, height: bottom - top };
  const label = { x: left, y: top, dy: "1em", style: `font-size: ${width / 24}px` };
  return svg(
    "g",
    { class: "box" },
    svg("rect", place),
    svg("text", label, `${kind}: ${score.toFixed(2)}`),
  );
}

function drawSide(heading, { boxes, labels, lines: texts }, { picture, width, height }) {
  const image = (href, kind) =>
    href && svg("image", { href, width, height, class: kind, preserveAspectRatio: "none" });
  return html(
    "figure",
    {},
    (picture || labels || boxes.length > 0) &&
      svg(
        "svg",
        { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": heading },
        [image(picture), image(labels, "labels")],
        boxes.map((box) => drawBox(box, width)),
      ),
    html("figcaption", {}, html("b", {}, heading), lines(texts)),
  );
}

function drawSample(sample) {
  const { name, agreement, snr_db, in_float, in_int8 } = sample;
  const figures = [agreement !== null && `${format.share(agreement)} agrees`, format.decibels(snr_db)];
  return html(
    "section",
    { class: "sample" },
    html("h3", {}, name, " ", html("span", { class: "faint" }, figures.filter(Boolean).join(", "))),
    drawSide("Float", in_float, sample),
    drawSide("INT8", in_int8, sample),
  );
}

const showSamples = () => showSheet("The worst samples", report.pictures.map(drawSample));
