// What the verification found, and the lists of warnings, advice and notes.

function verdict() {
  if (!verification)
    return ["", [html("b", {}, "Not verified."), " No run was compared with PyTorch."]];
  const { error, tolerance, samples, runtime, links } = verification;
  const step = ({ name, measure, value, limit, ok }) =>
    ` ${name}: ${measure} ${format.error(value)}, limit ${format.error(limit)}` +
    (ok ? "." : ", which fails.");
  const figures =
    ` Output error ${format.error(error)},` +
    (links.length ? "" : ` tolerance ${format.error(tolerance)},`) +
    ` over ${plural(samples, "sample")} (${runtime}).` +
    (links.length ? ` The values were changed on purpose.${links.map(step).join("")}` : "");
  if (!divergence) {
    const inner = !links.length && layers.filter((layer) => layer.error > tolerance).length;
    const slack = ` ${plural(inner, "inner layer")} past the tolerance, by too little to count.`;
    // Green would read as "fit to ship", and only INT8 can tell that.
    const isAll = report.verdict ? report.verdict.status === "fit" : !steps.size;
    const heading = isAll ? "Verification passed." : "In float, the files match the model.";
    return [isAll ? "passed" : "", [html("b", {}, heading), figures, inner && slack]];
  }
  const { layer, note } = divergence;
  const words = [
    html("b", {}, "Verification failed."),
    " The first layer that diverges is ",
    culprit ? layerLink("culprit")(culprit) : layer,
    `: ${note || `error ${format.error(divergence.error)}`}.`,
  ];
  return ["failed", [words, figures]];
}

function drawRemarks() {
  const [kind, words] = verdict();
  filled(byId("verdict"), { class: kind }, words);
  const list = (heading, items, isOpen) =>
    items.length > 0 &&
    html(
      "details",
      { open: isOpen ? "" : undefined },
      html("summary", {}, `${heading} (${items.length})`),
      lines(items),
    );
  const explained = (some, why) =>
    some.filter(why).map((layer) => [layerLink("remark")(layer), `: ${why(layer)}`]);
  const warnings = unique([...report.warnings, ...(verification?.warnings ?? [])]);
  const measured = (it) => [`${nameOf(it)}: ${valueOf(it)}`, evidenceOf(it) && ` (${evidenceOf(it)})`];
  const byBlame = sorted(layers, measureNamed("Blame"));
  const untimed = ({ name, time_ms }) => `${name}: ${format.time(time_ms)} ms`;
  filled(byId("remarks"), {}, [
    list("Warnings", warnings, warnings.length < 3),
    list("Advice", report.advice, report.advice.length < 3),
    list(
      `Why layers are on the ${HOST}`,
      explained(layers, (layer) => layer.cpu_reason),
    ),
    list("INT8 measures", report.agreement.map(measured)),
    list("Where INT8 loses accuracy", explained(byBlame, int8("cause"))),
    list("Notes", [...(report.frame_time ? [report.frame_time.message] : []), ...(report.verdict?.notes ?? []), ...report.notes]),
    list("Timings that match no layer", report.unmatched.map(untimed)),
  ]);
}
