import numpy as np

from goal_curriculum import Episodes, ListGenerator, PairedGenerator, Tasks


class Listener(ListGenerator):
    heard = Episodes.none()

    def update(self, episodes):
        self.heard = Episodes.join([self.heard, episodes])


def test_each_generator_hears_every_outcome_on_its_own_task_in_any_order():
    starts = Listener(Tasks.of([[10], [11], [12]], goals=[-1]), seed=0)
    goals = Listener(Tasks.of(goals=[[20], [21]], first_id=7), seed=1)
    pair = PairedGenerator(starts, goals)
    tasks = Tasks.join([pair.propose(5), pair.propose(15)])[
        np.random.default_rng(0).permutation(20)
    ]
    for part in tasks[:8], tasks[8:]:
        pair.update(Episodes.on(part, part.goals[:, 0] == 21, part.starts[:, 0], 0))

    assert len({*tasks.ids}) == len(starts.heard) == len(goals.heard) == 20
    np.testing.assert_array_equal(starts.heard.ids + 10, starts.heard.lengths)
    np.testing.assert_array_equal(goals.heard.ids == 8, goals.heard.success)
    assert (starts.heard.goals == -1).all()
    assert len(pair.snapshot()["running_ids"]) == 0
