// A deployment's steps: all at a glance in one strip, and in full in a table.

const allMacs = sum(report.steps.map((step) => step.macs));
const bytes = (count) => format.size(count) || "0 B";
const workOf = ({ macs }) =>
  `${format.count(macs) || 0} MACs, ${format.share(macs / (allMacs || 1))}`;
const trafficOf = (step) => `${bytes(step.input_bytes)} in, ${bytes(step.output_bytes)} out`;
const stepTimes = new Map(report.frame_time?.steps.map((time) => [time.name, time]));
function timeOf({ name }) {
  const { ms, is_measured } = stepTimes.get(name) ?? {};
  return format.time(ms) && `${is_measured ? "" : "about "}${format.time(ms)} ms`;
}
const aboutStep = (step) =>
  `on the ${step.device}: ${[workOf(step), trafficOf(step), timeOf(step)].filter(Boolean).join("; ")}`;

const chooseStep = (step) => update({ step, module: "" });

function drawSteps() {
  if (!steps.size) return;
  const segment = (step) =>
    html(
      "button",
      {
        class: `step ${step.device}`,
        title: [`${step.name}, ${aboutStep(step)}`, ...step.reasons].join("\n"),
        "data-key": step.name,
        "aria-pressed": step === view.step,
        onclick: () => chooseStep(step === view.step ? null : step),
      },
      html("span", {}, step.name),
    );
  const { step } = view;
  redraw(
    byId("steps"),
    html("div", { class: "strip" }, report.steps.map(segment)),
    linkTo("all steps", `All ${plural(steps.size, "step")}`, showSteps),
    step &&
      html(
        "div",
        { class: "why", tabindex: 0 },
        [html("b", {}, step.name), `, ${aboutStep(step)}`],
        lines(step.reasons),
      ),
  );
}

function showSteps() {
  const row = (step) => {
    const open = () => {
      byId("sheet").close();
      chooseStep(step);
    };
    const cells = [
      linkTo(`step ${step.name}`, step.name, open),
      tag(step.device, step.device),
      workOf(step),
      trafficOf(step),
      timeOf(step),
      lines(step.reasons),
    ];
    return html(
      "tr",
      {},
      cells.map((cell) => html("td", {}, cell)),
    );
  };
  const headings = ["Step", "Runs on", "Work", "Transfers", "Time", "Why it is on the host"];
  const head = headings.map((heading) => html("th", {}, heading));
  showSheet(
    "Steps, in the order that they run",
    html(
      "table",
      {},
      html("thead", {}, html("tr", {}, head)),
      html("tbody", {}, report.steps.map(row)),
    ),
  );
}
