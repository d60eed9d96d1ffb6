"""A generator of your own: goals within a distance of the start that follows the success rate.

curriculum run point-maze-goals --maze u --steps 1e6 --generator examples/own_generator.py:Widening
"""

import goal_curriculum as gc


class Widening(gc.StateGenerator):
    diagnostics = ("reach",)

    def __init__(self, sandbox, seed):
        super().__init__(seed)
        task = sandbox.space
        self.centre = task.achieved_goals(task.nominal_task().starts)[0]
        self.bounds, self.radius = task.goal_bounds, task.goal_radius
        self.reach = 2 * self.radius

    def propose(self, count):
        offsets = self.rng.uniform(-self.reach, self.reach, (count, len(self.centre)))
        return gc.Tasks.of(goals=(self.centre + offsets).clip(*self.bounds))

    def update(self, episodes):
        super().update(episodes)  # Keeps the latest episodes for the report.
        surplus = (episodes.success - 0.3).sum()
        self.reach = max(self.reach + 0.01 * self.radius * surplus, self.radius)

    def figures(self):
        return {"reach": self.reach}

    def snapshot(self):
        return super().snapshot() | {"reach": self.reach}

    def restore(self, snapshot):
        super().restore(snapshot)
        self.reach = snapshot["reach"]
