"""A generator of your own: goals within a distance of the start that follows the success rate.

curriculum run point-maze-goals --maze u --steps 1e6 --generator examples/own_generator.py:Widening
"""

import goal_curriculum as gc


class Widening(gc.StateGenerator):
    diagnostics = ("reach",)
    state_fields = "reach"  # Saved in every checkpoint, so that the run can be resumed.

    def __init__(self, sandbox, seed):
        super().__init__(seed)
        space = sandbox.space
        self.centre = space.achieved_goals(space.nominal_task().starts)[0]
        self.bounds, self.radius = space.goal_bounds, space.goal_radius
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
