"""Episodes of someone else's policy, played through copies of its trainer's wrappers.

A wrapper may repeat an action, so one step of the trainer can be several of the env. A `Tap`
beneath the wrappers notes those, and `rollout` and the sandbox get them back one at a time.
"""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Floats, Ints
from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.protocols import ALL, StepEffects
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.tasks import Episodes
from goal_curriculum.core.wrappers.reset import Info, Step, attribute, success_in
from goal_curriculum.core.wrappers.space_adapter import Layout
from goal_curriculum.core.wrappers.trainer_wrappers import (
    TrainerPolicy,
    TrainerWrappers,
    VectorWrappers,
    Wrappers,
    chain,
    names_of,
)
from goal_curriculum.envs.external.copies import Copies, Copy
from goal_curriculum.envs.external.simulators import EnvSimulators
from goal_curriculum.envs.external.world import EnvWorld

STATE = "state_before_next_step"
"""In the info of a noted step that the env has gone beyond."""


class Tap(gym.Wrapper):
    """Notes each step before the trainer's wrappers can change it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.steps: deque[Step] = deque()
        self.first: tuple[Any, Info]
        self.shown: Any = None
        """An observation to give in the env's place."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if self.shown is not None:
            return dict(self.shown), self.first[1]
        seen, info = self.env.reset(seed=seed, options=options)
        self.first = _copied(seen), info
        self.steps.clear()
        return seen, info

    def step(self, action: Any) -> Step:
        if self.shown is not None:
            return dict(self.shown), 0.0, False, False, self.first[1]
        if self.steps and (get_state := attribute(self.env, "get_state")):
            self.steps[-1][4][STATE] = np.array(get_state())
        seen, reward, terminated, truncated, info = self.env.step(action)
        self.steps.append((_copied(seen), reward, terminated, truncated, dict(info)))
        return seen, reward, terminated, truncated, info | {"is_success": success_in(info)}


def _copied(observation: Mapping[str, Any]) -> dict[str, Any]:
    return {key: np.array(part) for key, part in observation.items()}


def _tapped(base: Copy, wrappers: Wrappers | None) -> tuple[gym.Env, Tap]:
    """The trainer's wrappers on `base`. The tap lies above those that the factory also has."""
    own = Wrappers.of(base.env)
    wrappers = wrappers or own
    require(
        wrappers.names_beneath in (own.names_beneath, own.names_beneath[:1]),
        "beneath the wrapper that sets its tasks, the trainer's env is not the curriculum's: "
        "give Curriculum a function that makes that env",
    )
    layers = wrappers.around(base.reset_wrapper)
    pairs = zip(wrappers.names, own.names, strict=False)
    level = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    tap = Tap(layers[level])
    if layers[level + 1 :]:
        layers[level + 1].env = tap
    return [tap, *layers[level + 1 :]][-1], tap


class Slot(gym.Env):
    """A place in a vector env. It never ends, so that the vector env never resets it: once its
    episode is over it repeats the last step. Without `moves` it only shows another's episode."""

    def __init__(self, episode: "Episode", moves: bool = True) -> None:
        self.observation_space, self.action_space = episode.spaces
        self.metadata = {"render_modes": []}
        self._episode, self._moves = episode, moves

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        return self._episode.latest[0], dict(self._episode.latest[2])

    def step(self, action: Any) -> Step:
        if self._moves:
            self._episode.advance(action)
        seen, reward, info = self._episode.latest
        return seen, reward, False, False, dict(info)

    def get_wrapper_attr(self, name: str) -> Any:
        return self._episode.top.get_wrapper_attr(name)


class Episode(gym.Wrapper):
    """An env under the trainer's wrappers, which gives back the steps beneath them. The action
    is the policy's: when no step is left to give, `play` has it act."""

    def __init__(self, base: Copy, wrappers: Wrappers | None, play: Callable[[], None]) -> None:
        self.top, self.tap = _tapped(base, wrappers)
        super().__init__(self.tap)
        self.base, self._play, self.is_wanted = base, play, True
        self.spaces = self.top.observation_space, self.top.action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        seen, info = self.top.reset(seed=seed, options=options)
        self.latest: tuple[Any, Any, Info] = seen, 0.0, info
        self._is_over = False
        self._last: Step = self.tap.first[0], 0.0, False, False, {"is_success": False}
        return self.tap.first

    def first_view(self, observation: Any) -> Any:
        self.tap.shown = observation
        return _mapped(np.array, self.top.reset()[0])

    def get_state(self) -> Any:
        info = self._last[4]
        return info[STATE] if STATE in info else attribute(self.env, "get_state")()

    def advance(self, action: Any) -> None:
        if self.is_wanted and not self._is_over:
            seen, reward, terminated, truncated, info = self.top.step(action)
            self.latest, self._is_over = (seen, reward, info), terminated or truncated

    def step(self, action: Any) -> Step:
        while not self.tap.steps and not self._is_over:
            self._play()
        self._last = self.tap.steps.popleft() if self.tap.steps else self._last
        seen, reward, terminated, truncated, info = self._last
        # A wrapper may have ended the episode sooner than the env would.
        ends_here = self._is_over and not self.tap.steps and not terminated
        return seen, reward, terminated, truncated or ends_here, info


class Batch:
    """The trainer's view of some episodes: through as many copies of its vector wrappers as it
    takes to hold them."""

    def __init__(self, episodes: Sequence[Episode], wrappers: TrainerWrappers) -> None:
        plain = partial(Slot, episodes[0])
        vector = wrappers.of_vector or VectorWrappers(gym.vector.SyncVectorEnv([plain]))
        self._count, self._width = len(episodes), vector.width or len(episodes)
        spare = [Slot(episodes[0], moves=False) for _ in range(-self._count % self._width)]
        slots = [*map(Slot, episodes), *spare]
        self._tops = [vector.around(slots[rows]) for rows in _turns(len(slots), self._width)]
        top = self._tops[0]
        self._space = getattr(top, "single_action_space", top.action_space)
        self.seen = _joined([vector.reset(top) for top in self._tops], self._count)

    def step(self, given: Any) -> None:
        space, layout = self._space, Layout.of(self._space)
        try:
            actions = np.asarray(given, dtype=np.float64).reshape(self._count, layout.size)
        except ValueError:
            raise InputError(
                f"the policy must give {self._count} actions of shape {layout.shape} for a batch "
                f"of {self._count} observations, not {np.shape(given)}"
            ) from None
        if isinstance(space, gym.spaces.Box):
            actions = actions.clip(space.low.ravel(), space.high.ravel())
        padded = layout.shaped(np.resize(actions, (len(self._tops) * self._width, layout.size)))
        steps = zip(self._tops, np.split(padded, len(self._tops)), strict=True)
        self.seen = _joined([top.step(part)[0] for top, part in steps], self._count)


def _turns(count: int, width: int) -> Iterator[slice]:
    return (slice(first, first + width) for first in range(0, count, width))


def _mapped(function: Callable[..., Any], *batches: Any) -> Any:
    """`function` of the arrays that lie at the same place in each nest of dicts and tuples."""
    if isinstance(batches[0], Mapping):
        return {key: _mapped(function, *(each[key] for each in batches)) for key in batches[0]}
    if isinstance(batches[0], tuple):
        return tuple(_mapped(function, *parts) for parts in zip(*batches, strict=True))
    return function(*batches)


def _joined(batches: Sequence[Any], count: int) -> Any:
    return _mapped(lambda *parts: np.concatenate(parts)[:count], *batches)


def _stacked(observations: Sequence[Any]) -> Any:
    return _mapped(lambda *parts: np.stack(parts), *observations)


class Players:
    """Lends episodes in place of an env's `Copies`, and has the policy act in all at once."""

    def __init__(self, copies: Copies, policy: TrainerPolicy) -> None:
        self._copies, self._policy, self._wrappers = copies, policy, policy.wrappers()
        self.episodes: list[Episode] = []
        self._batch: Batch | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._copies, name)

    def borrow(self) -> Copy:
        base = self._copies.borrow()
        self.episodes.append(Episode(base, self._wrappers.of_env, self._play))
        return base._replace(env=self.episodes[-1])

    def give_back(self, copies: Iterable[Copy]) -> None:
        self._copies.give_back([episode.base for episode in self.episodes])

    def _play(self) -> None:
        if self._batch is None:
            self._batch = Batch(self.episodes, self._wrappers)
            self._act = self._policy.begin([episode.top for episode in self.episodes])
        self._batch.step(self._act(self._batch.seen))


class PlayedSimulators(EnvSimulators):
    """Its rows are played by the trainer's policy, whatever actions `step` is given."""

    def __init__(self, world: EnvWorld, policy: TrainerPolicy, count: int) -> None:
        players: Any = Players(world.copies, policy)
        super().__init__(players, world.nominal_task(), count)

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        wanted = self._all[rows].tolist()
        for row, each in self._copies.items():
            each.env.set_wrapper_attr("is_wanted", row in wanted)
        return super().step(actions, rows)


class ExternalPolicy:
    """It acts from within the simulators of the world that is `played`, so `act` gives zeros."""

    def __init__(self, world: EnvWorld, policy: TrainerPolicy) -> None:
        self._actions, self._policy = world.sizes.action, policy

    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats:
        return np.zeros((len(inputs), self._actions))

    def played(self, world: EnvWorld) -> EnvWorld:
        other: Any = copy.copy(world)
        other.simulators = partial(PlayedSimulators, world, self._policy)
        return other


class ExternalSandbox(Sandbox[EnvWorld]):
    """Its trials and its walks by the policy go through the trainer's wrappers."""

    def on(self, space: Any) -> Any:
        other = ExternalSandbox(space)
        other._account = self._account
        return other

    def _played(self) -> Sandbox[EnvWorld]:
        policy, space = self.policy, self.space
        return super().on(policy.played(space) if isinstance(policy, ExternalPolicy) else space)

    def play(self, *arguments: Any, **options: Any) -> Floats:
        return self._played().play(*arguments, **options)

    def rollout(self, *arguments: Any, **options: Any) -> Episodes:
        return self._played().rollout(*arguments, **options)


def at_episode_start(world: EnvWorld, critic: TrainerPolicy, inputs: Floats) -> Any:
    """The critic's function of what the trainer would see if an episode began with each row."""
    own, wrappers = world.space_adapter.env_observation(inputs), critic.wrappers()
    seen, vector, spare = own, wrappers.of_vector, world.spare
    factory_names = names_of(chain(spare.env)[: -len(chain(spare.reset_wrapper))])
    if wrappers.of_env and wrappers.names != factory_names:
        base = world.copies.borrow()
        episode = Episode(base, wrappers.of_env, lambda: None)
        episode.reset(seed=0)  # For an info that the wrappers can read.
        if wrappers.of_env.names != factory_names:
            rows = ({key: part[row] for key, part in own.items()} for row in range(len(inputs)))
            seen = _stacked([episode.first_view(row) for row in rows])
        if vector and vector.copied.names:
            seen = _first_vector_view(vector, episode, seen, len(inputs))
        world.copies.give_back([base])
    return critic.function(seen)


def _first_vector_view(vector: VectorWrappers, episode: Episode, seen: Any, count: int) -> Any:
    top = vector.around([Slot(episode, moves=False) for _ in range(vector.width or 1)])
    width = vector.width or count
    rows = np.resize(np.arange(count), (-(-count // width), width))
    turns = (_mapped(itemgetter(turn), seen) for turn in rows)
    return _joined([_mapped(np.array, vector.reset(top, turn)) for turn in turns], count)
