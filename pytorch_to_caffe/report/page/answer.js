// The page's first lines: whether the net is fit to ship, and the figures that this rests on.

const shownAs = { share: format.share, dB: format.decibels, "": format.number };
const valueOf = ({ value, unit }) => shownAs[unit](value);
const nameOf = ({ name, is_estimate }) => `${name}${is_estimate ? " (estimate)" : ""}`;

// How far a measure can be trusted: its samples, and a share's interval.
function evidenceOf({ samples, low, high }) {
  const interval = format.share(low) && `95% interval ${format.share(low)} to ${format.share(high)}`;
  return [samples && plural(samples, "sample"), interval].filter(Boolean).join(", ");
}

function drawFigures() {
  document.title = `${report.name}: export report`;
  byId("name").append(report.name);
  byId("target").append(`for ${report.target}`);
  const figure = (term, text, title) =>
    text && html("div", { title }, html("dt", {}, term), html("dd", {}, text));
  const nets = report.steps.filter((step) => step.device === "chip");
  const moved = sum(nets.map((net) => net.input_bytes + net.output_bytes));
  const time = report.frame_time;
  const frameMs = time?.ms && `${format.time(time.ms)} ms`;
  const leading = report.verdict?.measure ? [report.verdict.measure] : report.agreement.slice(0, 2);
  filled(byId("figures"), {}, [
    leading.map((it) => figure(`INT8: ${nameOf(it)}`, valueOf(it), evidenceOf(it))),
    steps.size > 0 && [
      figure("Nets", `${nets.length}`),
      figure("Host steps", `${steps.size - nets.length}`),
      figure("Bytes moved", format.size(moved), "Into and out of the nets, counted in float32"),
    ],
    figure("Layers", `${total.layer_count}`),
    figure(`On the ${HOST}`, isPlaced && !steps.size && `${layers.filter(isOnHost).length}`),
    figure("Parameters", format.count(total.parameters)),
    figure("MACs", format.count(total.macs)),
    figure("Blob memory", !steps.size && format.size(total.blob_bytes)),
    figure(time?.is_measured ? "Frame time" : "Frame time (estimate)", frameMs, time?.message),
    figure("Time", isTimed && `${format.time(total.time_ms)} ms`),
  ]);
}

// Files that are wrong in float are unfit, whatever the simulation says.
function answer() {
  const { status = "none", message = "No verdict: INT8 was not simulated." } = report.verdict ?? {};
  if (divergence) return ["failed", "Not fit to ship: the files do not match the model."];
  return [{ fit: "passed", likely: "unsure", unsure: "unsure", ruined: "failed", none: "" }[status], message];
}

function drawAnswer() {
  if (!report.verdict && !steps.size) return;
  const [kind, message] = answer();
  const [, heading, rest] = message.match(/^([^:,]*)(.*)$/s);
  const blame = measureNamed("Blame");
  const worst = blame ? sorted(layers, blame).slice(0, 3).filter(blame.of) : [];
  const blamed = (layer, n) => [
    n > 0 && ", ",
    layerLink("blamed")(layer),
    ` ${format.share(blame.of(layer))}`,
  ];
  const { status, advice = [] } = report.verdict ?? {};
  filled(byId("answer"), { class: kind }, [
    html("p", {}, html("b", {}, heading), rest),
    worst.length > 0 && html("p", { id: "blamed" }, "Most of the noise: ", worst.map(blamed), "."),
    status === "ruined" && advice.length > 0 && html("p", {}, advice.join(" ")),
    report.pictures.length > 0 && linkTo("samples", "Show the worst samples", showSamples),
  ]);
}
