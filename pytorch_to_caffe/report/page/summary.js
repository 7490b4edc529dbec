// The head of the page: totals, the verdict, remarks, and a deployment's steps.

function drawFigures() {
  document.title = `${report.name}: export report`;
  byId("name").append(report.name);
  byId("target").append(`for ${report.target}`);
  const figure = (term, text) =>
    text && html("div", {}, html("dt", {}, term), html("dd", {}, text));
  const agreement = ({ name, value, unit, is_estimate }) =>
    figure(
      `INT8: ${name}${is_estimate ? " (estimate)" : ""}`,
      ({ share: format.share, dB: format.decibels }[unit] ?? format.number)(value),
    );
  filled(byId("figures"), {}, [
    report.agreement.map(agreement),
    figure("Layers", `${total.layer_count}`),
    figure(`On the ${HOST}`, isPlaced && `${layers.filter(isOnHost).length}`),
    figure("Parameters", format.count(total.parameters)),
    figure("MACs", format.count(total.macs)),
    figure("Blob memory", format.size(total.blob_bytes)),
    figure("Time", isTimed && `${format.time(total.time_ms)} ms`),
  ]);
}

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
    return ["passed", [html("b", {}, "Verification passed."), figures, inner && slack]];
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
  const warnings = verification?.warnings ?? [];
  const byBlame = sorted(layers, measureNamed("Blame"));
  const untimed = ({ name, time_ms }) => `${name}: ${format.time(time_ms)} ms`;
  filled(byId("remarks"), {}, [
    list("Warnings", warnings, warnings.length < 3),
    list("Advice", report.advice, report.advice.length < 3),
    list(
      `Why layers are on the ${HOST}`,
      explained(layers, (layer) => layer.cpu_reason),
    ),
    list("Where INT8 loses accuracy", explained(byBlame, int8("cause"))),
    list("Notes", report.notes),
    list("Timings that match no layer", report.unmatched.map(untimed)),
  ]);
}

function drawSteps() {
  const macs = sum(report.steps.map((step) => step.macs));
  const card = (step) => {
    const isChosen = step === view.step;
    const why = step.reasons.join("; ");
    const bytes = (count) => format.size(count) || "0 B";
    return html(
      "button",
      {
        class: `step ${step.device}`,
        title: why,
        "data-key": step.name,
        "aria-pressed": isChosen,
        onclick: () => update({ step: isChosen ? null : step, module: "" }),
      },
      html(
        "div",
        {},
        tag(step.device, step.device),
        html("b", {}, step.name),
        ` ${format.count(step.macs) || 0} MACs, ${format.share(step.macs / (macs || 1))}`,
      ),
      html(
        "div",
        { class: "faint" },
        `${bytes(step.input_bytes)} in, ${bytes(step.output_bytes)} out`,
      ),
      why && html("div", { class: "why" }, why),
    );
  };
  redraw(byId("steps"), report.steps.map(card));
}
