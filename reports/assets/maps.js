// One frame, seen from above or from the side. Coordinates are the scene's own.

const LABELS = ["hard", "easy", "good", "untried"];

// A view takes a place to the page, whose second coordinate grows downwards.
function viewOf(scene, name) {
  if (name !== "side") return { ...scene, sign: 1, project: (place) => place.slice(0, 2) };
  const flip = ([y, z, y2, z2]) => [y, -z2, y2, -z];
  return {
    bounds: flip(scene.side.bounds), walls: scene.side.walls.map(flip), axes: scene.axes.slice(1),
    sign: -1, project: (place) => [place[1], -place[2]],
  };
}

function drawBox(parent, [x, y, x2, y2], attributes) {
  return draw(parent, "rect", { x, y, width: x2 - x, height: y2 - y, "shape-rendering": "crispEdges", ...attributes });
}

// In a maze the coordinates are written on the outer wall, if that is thick enough to hold them.
function drawAxes(svg, view, unit, inMaze) {
  const [left, top, right, bottom] = view.bounds, inset = 3.5 * unit;
  if (inMaze && Math.min(...view.walls.map(([x, y, x2, y2]) => Math.min(x2 - x, y2 - y))) <= 1.4 * inset) return;
  // Browsers round tiny font sizes, so the text is set in hundredths of the view and scaled.
  const group = draw(svg, "g", {
    transform: `scale(${unit})`, fill: colour(inMaze ? "untried" : "faint"), "font-size": 3.2,
    "text-anchor": "middle", "dominant-baseline": "central",
  });
  const write = (x, y, text) => draw(group, "text", { x: x / unit, y: y / unit }, text);
  const [column, row] = inMaze ? [left + inset, bottom - inset] : [left - inset, bottom + inset];
  for (const x of ticks(left + 3 * inset, right - 2 * inset, 6)) write(x, row, compact(x));
  for (const y of ticks(top + 2 * inset, bottom - 3 * inset, 6)) write(column, y, compact(view.sign * y + 0));
  if (inMaze) return;
  drawBox(svg, view.bounds, { class: "outline", stroke: colour("rule") });
  write(right - inset / 2, row, view.axes[0]);
  write(column, top + inset / 2, view.axes[1]);
}

const stageWidth = (scene, width = scene.bounds[2] - scene.bounds[0]) => width / (scene.stages.length || 1);

// Each state of a reward machine has a copy of the maze, with its name and all the regions.
function drawStages(parent, scene, unit) {
  const [left, top] = scene.bounds, width = stageWidth(scene);
  scene.stages.forEach((state, stage) => {
    const copy = draw(parent, "g", { class: "stage", transform: `translate(${stage * width} 0) scale(${unit})`, "font-size": 8, "text-anchor": "middle", "dominant-baseline": "central" });
    draw(copy, "text", { x: (left + width / 2) / unit, y: top / unit + 6, fill: colour("untried") }, `state ${state}`);
    for (const { name, x, y, radius } of scene.regions) {
      draw(copy, "circle", { cx: x / unit, cy: y / unit, r: radius / unit, fill: "none", stroke: colour("ink"), "stroke-width": 0.5 });
      draw(copy, "text", { x: x / unit, y: y / unit, fill: colour("ink") }, name);
    }
  });
}

// `paint` draws between the walls and the goal. Its view has a `unit` that suits the scene's size.
function map(container, scene, paint) {
  const view = viewOf(scene, container.dataset.view), [left, top, right, bottom] = view.bounds;
  const unit = Math.max(stageWidth(scene, right - left), bottom - top) / 100;
  const inMaze = view.walls.some(([x, y]) => x === left && y === top), margin = inMaze ? 0 : 8 * unit;
  const svg = canvasIn(container, [left - margin, top, right - left + margin, bottom - top + margin]);
  const inside = draw(svg, "svg", { x: left, y: top, width: right - left, height: bottom - top, viewBox: [left, top, right - left, bottom - top].join(" ") });
  // Parts of a fixture lie behind each other, so they are drawn see-through.
  for (const wall of view.walls) drawBox(inside, wall, { fill: colour("wall"), opacity: inMaze ? 1 : 0.18 });
  if (!scene.stages.length) drawAxes(svg, view, unit, inMaze);
  paint(draw(inside, "g", { class: "marks" }), { ...view, unit });
  drawStages(inside, scene, unit);
  const [cx, cy] = view.project(scene.goal), isGoal = scene.varies === "starts";
  draw(inside, "circle", {
    cx, cy, r: isGoal ? Math.max(scene.goal_radius, unit) : 1.5 * unit, fill: colour("goal"),
    "fill-opacity": isGoal ? 0.6 : 1, stroke: colour("ink"), "stroke-width": unit / 4, "pointer-events": "none",
  });
}

function paintHeat(marks, view, frame, { scene, testPlaces }) {
  const half = scene.test_spacing / 2, slowest = Math.max(1, ...frame.solvedIn);
  testPlaces.forEach((place, task) => {
    const steps = frame.solvedIn[task], [x, y] = view.project(place);
    const look = { class: steps ? "solved" : "failed", fill: steps ? mix("fast", "slow", steps / slowest) : colour("hard") };
    const mark = half
      ? drawBox(marks, [x - half, y - half, x + half, y + half], look)
      : draw(marks, "circle", { cx: x, cy: y, r: 1.1 * view.unit, stroke: colour(steps ? "fast" : "hard"), "stroke-width": view.unit / 5, ...look });
    draw(mark, "title", {}, `(${place.join(", ")}): ${steps ? `solved in ${steps} steps` : "fails"}`);
  });
  marks.append(...marks.querySelectorAll(".failed")); // Dots overlap, and failures must show.
}

function paintStates(marks, view, { places, labels }) {
  const r = view.unit * (places.length < 100 ? 1.8 : 1);
  for (const name of ["untried", "easy", "hard", "good"]) {
    places.map(view.project).forEach(([cx, cy], row) => {
      if (LABELS[labels[row]] === name) draw(marks, "circle", { cx, cy, r, fill: colour(name) });
    });
  }
}

function paintArrows(marks, view, frame, { scene, testPlaces }) {
  const longest = scene.planar_actions ? Math.SQRT2 : Math.max(0.5, ...frame.arrows.map((a) => Math.hypot(...a)));
  const scale = (0.45 * scene.test_spacing) / longest;
  testPlaces.forEach(([x, y], task) => {
    const [u, v] = frame.arrows[task].map((value) => value * scale);
    const tip = [x + u, y + v];
    const barb = (side) => [x + 0.2 * u + side * v, y + 0.2 * v - side * u];
    draw(marks, "polyline", {
      points: [[x - u, y - v], tip, barb(0.45), tip, barb(-0.45)].join(" "), fill: "none",
      stroke: colour(frame.solvedIn[task] ? "ink" : "hard"), "stroke-width": 1.2,
    });
  });
}

function paintPaths(marks, view, frame, { scene, testPlaces }) {
  const stageOf = ([x]) => scene.stages.length && Math.floor((x - scene.bounds[0]) / stageWidth(scene));
  frame.paths.forEach((path, row) => {
    const task = frame.pathTasks[row], stroke = colour(frame.solvedIn[task] ? "good" : "hard");
    const [cx, cy] = view.project(testPlaces[task]);
    const legs = [];
    path.forEach((place, at) => (at && stageOf(place) === stageOf(path[at - 1]) ? legs.at(-1).push(place) : legs.push([place])));
    for (const leg of legs) {
      draw(marks, "polyline", { points: leg.map(view.project).join(" "), fill: "none", stroke, "stroke-width": 1.5, opacity: 0.7 });
    }
    draw(marks, "circle", { cx, cy, r: view.unit, fill: stroke });
  });
}

function paintRegions(marks, view, { regions }) {
  const most = Math.max(1e-9, ...regions.interests);
  regions.boxes.forEach((box, row) => {
    const look = { class: "region", fill: colour("good"), "fill-opacity": (0.8 * regions.interests[row]) / most, stroke: colour("untried") };
    draw(drawBox(marks, box, look), "title", {}, `interest ${regions.interests[row]}`);
  });
}

function paintMixture(marks, view, { mixture }) {
  const most = Math.max(1e-9, ...mixture.progress);
  mixture.ellipses.forEach(([x, y, rx, ry, degrees], row) => {
    const ellipse = draw(marks, "ellipse", {
      class: "region", rx, ry, transform: `translate(${x} ${y}) rotate(${degrees})`, fill: colour("good"),
      "fill-opacity": (0.6 * mixture.progress[row]) / most, stroke: colour("untried"),
    });
    draw(ellipse, "title", {}, `learning progress ${mixture.progress[row]}`);
  });
}

function paintDots(marks, view, places, look) {
  for (const [cx, cy] of places.map(view.project)) draw(marks, "circle", { cx, cy, r: 0.7 * view.unit, ...look });
}

// Scattered test goals are shown over the generator's, which should come to meet them.
function paintPractice(marks, view, frame, { scene, testPlaces }) {
  paintStates(marks, view, frame);
  if (scene.varies === "goals" && !scene.test_spacing) paintDots(marks, view, testPlaces, { class: "true", fill: colour("ink") });
}

const PAINTERS = {
  achieved: (marks, view, frame) => paintDots(marks, view, frame.achieved ?? [], { fill: colour("good") }),
  heat: paintHeat, states: paintPractice, arrows: paintArrows, paths: paintPaths, regions: paintRegions,
  mixture: paintMixture, goals: (marks, view, frame) => paintStates(marks, view, frame.paired_goals),
};
