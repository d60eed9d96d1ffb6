"""Reward machines, and the reward rules of an environment that has one."""
