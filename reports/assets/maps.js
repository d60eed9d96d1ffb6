// One frame, seen from above. Coordinates are the scene's own.

const LABELS = ["hard", "easy", "good", "untried"];

// `paint` draws between the walls and the goal, given a length that suits the scene's size.
function map(container, scene, paint) {
  const [left, top, right, bottom] = scene.bounds;
  const svg = canvasIn(container, [left, top, right - left, bottom - top]);
  for (const [x, y, x2, y2] of scene.walls) {
    draw(svg, "rect", { x, y, width: x2 - x, height: y2 - y, fill: colour("wall"), "shape-rendering": "crispEdges" });
  }
  const unit = Math.max(right - left, bottom - top) / 100;
  // Coordinates are written on the outer wall, where that is thick enough to hold them.
  const text = { fill: colour("untried"), "font-size": 3.2 * unit, "text-anchor": "middle", "dominant-baseline": "central" };
  const inset = 3.5 * unit;
  if (scene.walls.length && Math.min(...scene.walls.map(([x, y, x2, y2]) => Math.min(x2 - x, y2 - y))) > 1.4 * inset) {
    for (const x of ticks(left + 3 * inset, right - 2 * inset, 6)) draw(svg, "text", { ...text, x, y: bottom - inset }, x);
    for (const y of ticks(top + 2 * inset, bottom - 3 * inset, 6)) draw(svg, "text", { ...text, x: left + inset, y }, y);
  }
  paint(draw(svg, "g", { class: "marks" }), unit);
  const [cx, cy] = scene.goal;
  const goal = draw(svg, "circle", {
    cx, cy, r: Math.max(scene.goal_radius, unit), fill: colour("goal"), "fill-opacity": 0.6,
    stroke: colour("ink"), "stroke-width": unit / 4, "pointer-events": "none",
  });
  draw(goal, "title", {}, "goal");
}

function paintHeat(marks, frame, { scene, testPlaces }) {
  const side = scene.test_spacing, slowest = Math.max(1, ...frame.solvedIn);
  testPlaces.forEach(([x, y], task) => {
    const steps = frame.solvedIn[task];
    const shade = `color-mix(in srgb, ${colour("slow")} ${(100 * steps) / slowest}%, ${colour("fast")})`;
    const square = draw(marks, "rect", {
      x: x - side / 2, y: y - side / 2, width: side, height: side, class: steps ? "solved" : "failed",
      fill: steps ? shade : colour("hard"), "shape-rendering": "crispEdges",
    });
    draw(square, "title", {}, `(${x}, ${y}): ${steps ? `solved in ${steps} steps` : "fails"}`);
  });
}

function paintStates(marks, frame, data, unit) {
  const r = unit * (frame.places.length < 100 ? 1.8 : 1);
  for (const name of ["untried", "easy", "hard", "good"]) {
    frame.places.forEach(([cx, cy], row) => {
      if (LABELS[frame.labels[row]] === name) draw(marks, "circle", { cx, cy, r, fill: colour(name) });
    });
  }
}

function paintArrows(marks, frame, { scene, testPlaces }) {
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

function paintPaths(marks, frame, data, unit) {
  frame.paths.forEach((path, row) => {
    const stroke = colour(frame.solvedIn[frame.pathTasks[row]] ? "good" : "hard");
    draw(marks, "polyline", { points: path.join(" "), fill: "none", stroke, "stroke-width": 1.5, opacity: 0.7 });
    draw(marks, "circle", { cx: path[0][0], cy: path[0][1], r: unit, fill: stroke });
  });
}
