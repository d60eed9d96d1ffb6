// Ties the slider to the figures, and reloads the page while the run goes on.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { curves, frames } = data;
const slider = byId("slider"), lastFrame = frames.length - 1;

const DIAGNOSTICS = {
  episode_length: ["Episode length", "Mean steps of a training episode."],
  learner_kl: ["KL divergence", "How far an update moved the policy. It should sit just under its bound."],
  learner_surrogate_gain: ["Surrogate gain", "The improvement that an update expected, in deviations of the advantage."],
  learner_backtracks: ["Backtracks", "Times that the line search shortened the step. At 15 it was rejected."],
  learner_explained_variance: ["Explained variance", "How well the baseline predicts its targets. 1 is perfect."],
  learner_action_std: ["Action noise", "The policy's mean standard deviation."],
};

const diagnostics = Object.keys(curves)
  .filter((name) => name in DIAGNOSTICS || name.startsWith("learner_"))
  .map((name) => {
    const [title, caption] = DIAGNOSTICS[name] ?? [name.slice("learner_".length), ""];
    const part = (tag, properties) => Object.assign(document.createElement(tag), properties);
    const figure = byId("diagnostics").appendChild(part("figure")), box = part("div", { className: "chart" });
    figure.append(part("h2", { textContent: title }), box, part("figcaption", { textContent: caption }));
    return [box, curves[name]];
  });

let markers = [];

function drawCharts() {
  const success = [
    { values: curves.training_success, colour: "untried" },
    { values: curves.success, colour: "ink", width: 2.5 },
  ];
  const shares = ["easy", "good", "hard", "untried"].map((name) => ({ values: curves[`share_${name}`], colour: name }));
  markers = [
    chart(byId("curve"), curves.steps, success, { range: [0, 1] }),
    chart(byId("shares"), curves.steps, shares, { range: [0, 1], stacked: true }),
    ...diagnostics.map(([box, values]) => chart(box, curves.steps, [{ values, colour: "good" }])),
  ];
  show(slider.valueAsNumber);
}

function show(index) {
  const frame = frames[index];
  slider.value = index;
  byId("moment").textContent =
    `iteration ${frame.iteration} · ${compact(frame.steps)} steps · success ${frame.success.toFixed(2)}`;
  markers.forEach((mark) => mark(frame.steps));
  const painters = { heat: paintHeat, states: paintStates, arrows: paintArrows, paths: paintPaths };
  for (const [id, paint] of Object.entries(painters)) {
    map(byId(id), data.scene, (marks, unit) => paint(marks, frame, data, unit));
  }
}

let playing = null;

function setPlaying(wanted) {
  clearInterval(playing);
  playing = null;
  byId("play").textContent = wanted ? "Pause" : "Play";
  if (!wanted) return;
  if (slider.valueAsNumber === lastFrame) show(0);
  playing = setInterval(() => {
    if (slider.valueAsNumber < lastFrame) show(slider.valueAsNumber + 1);
    else setPlaying(false);
  }, 250);
}

slider.max = lastFrame;
slider.value = lastFrame;
slider.addEventListener("input", () => {
  setPlaying(false);
  show(slider.valueAsNumber);
});
byId("play").addEventListener("click", () => setPlaying(playing === null));
addEventListener("resize", drawCharts);
drawCharts();

// A reader who is looking at an earlier frame is left alone. A killed run stays "running" for
// ever, so a page that is an hour old stops asking.
if (document.body.dataset.status === "running" && Date.now() / 1000 - data.writtenAt < 3600) {
  setInterval(() => slider.valueAsNumber === lastFrame && location.reload(), 10000);
}
