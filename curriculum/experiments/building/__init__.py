"""From settings to an environment, a generator and a learner that fit each other."""
