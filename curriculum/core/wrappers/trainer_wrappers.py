"""Copies of the wrappers that lie between an env and someone else's trainer.

A policy must be tested through the wrappers that it trained with, as they stand now, and without
changing them. They are therefore copied, and the copy is put on another env.
"""

import gc
import io
import pickle
from collections.abc import Callable, Sequence
from itertools import takewhile
from types import FunctionType
from typing import Any, NamedTuple, Self, TypeVar

import cloudpickle
import gymnasium as gym
import numpy as np

from goal_curriculum.core.errors import require
from goal_curriculum.core.wrappers.reset import ResetWrapper, insert_above

Inserted = TypeVar("Inserted", bound=gym.Env)

TRANSPARENT_ELSEWHERE = {
    *("PassiveEnvChecker", "OrderEnforcing", "Autoreset", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering", "ArrayConversion", "DictInfoToList"),
    *("Monitor", "VecMonitor", "VecVideoRecorder", "VecCheckNan"),
}
"""Gymnasium's and Stable-Baselines3's `Transparent` wrappers. They go by name, since some need
packages that may not be installed."""
UNCOPYABLE = TypeError, RuntimeError, NotImplementedError, pickle.PicklingError
VALUES = (int, float, str, bytes, tuple, list, dict, np.ndarray, np.generic, gym.Space, type(None))


class Transparent:
    """Marks a wrapper that changes nothing for a policy. Copies leave such wrappers out, so that
    tests are not logged or taken for training. All other layers are called active."""


def chain(top: Any, link: str = "env") -> list[Any]:
    """`top`, what it wraps, and so on. `link` is the attribute that leads inwards."""
    inner = vars(top).get(link)
    return [top] if inner is None else [top, *chain(inner, link)]


def is_active(layer: Any) -> bool:
    kinds = type(layer).__mro__
    return Transparent not in kinds and not TRANSPARENT_ELSEWHERE & {k.__name__ for k in kinds}


def active(layers: Sequence[Any]) -> list[Any]:
    return list(filter(is_active, layers))


def names_of(layers: Sequence[Any]) -> list[str]:
    """Of the active ones, from the innermost outwards."""
    return [type(layer).__name__ for layer in reversed(active(layers))]


class Outermost:
    """Finds the top of the wrappers around an env.

    Users may wrap the env that we return, and a wrapper does not tell the env beneath it. The only
    way up is to look through the live wrappers, of class `kind`, for those that lead to the env.
    """

    def __init__(self, env: Any, kind: type, link: str = "env") -> None:
        self._env, self._kind, self._link = env, kind, link
        self._found: Any = None

    def find(self, has_trained: bool) -> Any:
        """The search is slow, so once training has begun, and the stack is final, it is kept."""
        if self._found is not None:
            return self._found
        wrappers = (each for each in gc.get_objects() if self._kind in type(each).__mro__)
        stacks = [chain(each, self._link) for each in (self._env, *wrappers)]
        around = [stack for stack in stacks if any(layer is self._env for layer in stack)]
        top = max(around, key=lambda stack: len(active(stack)))[0]
        self._found = top if has_trained else None
        return top


class Muted:
    """Takes the place of what cannot be copied, such as a log's open file or a lock."""

    def __getattr__(self, name: str) -> Self:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        pass


class _Copier(cloudpickle.Pickler):
    """Leaves out what has a place elsewhere, and takes `layers` whole, however they pickle."""

    def __init__(self, file: io.BytesIO, places: dict[int, Any], layers: list[Any]) -> None:
        super().__init__(file)
        self._places, self._layers = places, set(map(id, layers))
        self.shared: list[Any] = []
        """Classes and plain functions: loading them by value would redefine the user's own."""

    def persistent_id(self, part: Any) -> Any:
        place = self._places.get(id(part))
        is_code = isinstance(part, type) or (
            isinstance(part, FunctionType) and not part.__closure__
        )
        if is_code or place == "shared":
            self.shared.append(part)
            return "shared", len(self.shared) - 1
        return place

    def reducer_override(self, part: Any) -> Any:
        if id(part) in self._layers:
            return object.__new__, (type(part),), vars(part), None, None, _set_attributes
        return super().reducer_override(part)


def _set_attributes(layer: Any, attributes: dict[str, Any]) -> None:
    vars(layer).update(attributes)


def _dumps(content: Any, places: dict[int, Any], layers: list[Any]) -> tuple[bytes, list[Any]]:
    copier = _Copier(file := io.BytesIO(), places, layers)
    copier.dump(content)
    return file.getvalue(), copier.shared


def _muted(layers: list[Any], places: dict[int, Any]) -> dict[int, str]:
    """Places for those of the layers' attributes that cannot be copied."""
    muted, without_layers = {}, places | dict.fromkeys(map(id, layers), "muted")
    for value in (value for layer in layers for value in vars(layer).values()):
        try:
            _dumps(value, without_layers, [])
        except UNCOPYABLE:
            muted[id(value)] = "muted"
    return muted


class Wrappers:
    """The layers from `top` down to just above `bottom`, as they stand now.

    What they hold of the layers beneath, such as the simulator, is taken from the new env.
    """

    def __init__(self, top: Any, bottom: Any, link: str = "env") -> None:
        layers, beneath = chain(top, link), chain(bottom, link)
        above, self._link = active(layers[: -len(beneath)]), link
        self.names, self.names_beneath = names_of(above), names_of(beneath)
        places: dict[int, Any] = {}
        for height, layer in enumerate(reversed(active(beneath))):
            parts = {n: part for n, part in vars(layer).items() if not isinstance(part, VALUES)}
            places = {id(part): ("beneath", height, n) for n, part in parts.items()} | places
            places[id(layer)] = "beneath", height, ""
        for layer in layers:
            if not is_active(layer):
                places[id(layer)] = "same", active(chain(layer, link))[0]
            if members := vars(layer).get("class_attributes"):  # Of a Stable-Baselines3 wrapper.
                places[id(members)] = "shared"
        content = [(layer, layer.observation_space, layer.action_space) for layer in above]
        try:
            self._pickled, self._shared = _dumps(content, places, above)
        except UNCOPYABLE:
            self._pickled, self._shared = _dumps(content, places | _muted(above, places), above)

    @classmethod
    def of(cls, env: gym.Env) -> Self:
        """All that lies above the layer that sets the tasks, or else above the bare env."""
        return cls(env, _task_setter(env))

    def __getstate__(self) -> bytes:
        """For the way from a worker's process: plain pickle cannot send a lambda."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def around(self, bottom: Any) -> list[Any]:
        """`bottom`, and a new copy of each layer on it. Their running statistics stand still."""
        beneath = active(chain(bottom, self._link))[::-1]

        def found_at(place: Any) -> Any:
            match place:
                case "shared", index:
                    return self._shared[index]
                case "same", layer:
                    return layer
                case "beneath", height, name:
                    return getattr(beneath[height], name, None) if name else beneath[height]
            return Muted()

        loader = type("Loader", (pickle.Unpickler,), {"persistent_load": staticmethod(found_at)})
        layers = [bottom]
        for layer, *spaces in reversed(loader(io.BytesIO(self._pickled)).load()):
            setattr(layer, self._link, layers[-1])
            # Some wrappers write their space into the env beneath them.
            layer.observation_space, layer.action_space = spaces
            for switch in vars(layer).keys() & {"_update_running_mean", "training"}:
                setattr(layer, switch, False)
            layers.append(layer)
        return layers


def with_copies(
    env: gym.Env, wrappers: Wrappers | None, insert: Callable[[gym.Env], Inserted]
) -> tuple[gym.Env, Inserted]:
    """A new stack around the `ResetWrapper` of `env`, which the curriculum's factory has made.

    It has copies of `wrappers`, or else of the env's own. `insert` wraps the last of them that the
    factory has too. Returns the top of the stack, and what was inserted.
    """
    of_factory = Wrappers.of(env)
    wrappers = wrappers or of_factory
    require(
        wrappers.names_beneath in (of_factory.names_beneath, of_factory.names_beneath[:1]),
        "beneath the wrapper that sets its tasks, the trainer's env is not the curriculum's: "
        "give Curriculum a function that makes that env",
    )
    layers = wrappers.around(_task_setter(env))
    pairs = zip(wrappers.names, of_factory.names, strict=False)
    shared = layers[len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))]
    inserted = insert(shared)
    return insert_above(layers[-1], shared, inserted), inserted


def _task_setter(env: gym.Env) -> gym.Env:
    return next((layer for layer in chain(env) if isinstance(layer, ResetWrapper)), env.unwrapped)


class _ShowingVectorEnv(gym.vector.SyncVectorEnv):
    shown: Any = None
    """A batch of observations for `reset` to give, in place of its envs'."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        return super().reset(**options) if self.shown is None else (self.shown, {})


class VectorWrappers:
    """The wrappers of a Gymnasium vector env. A subclass serves another library's."""

    link = "env"
    base: Callable[[list[Any]], Any] = _ShowingVectorEnv
    """The vector env on which copies are put."""
    any_width: tuple[type, ...] = ()
    """Wrappers that keep nothing for each env, and so take a batch of any size."""

    def __init__(self, top: Any) -> None:
        self.copied = Wrappers(top, top.unwrapped, self.link)
        layers = active(chain(top, self.link)[:-1])
        is_free = all(type(layer) in self.any_width for layer in layers)
        self.width: int | None = None if is_free else top.num_envs
        """How many envs a copy must have, if that matters."""

    def around(self, envs: Sequence[gym.Env]) -> Any:
        layers = self.copied.around(type(self).base([lambda env=env: env for env in envs]))
        for layer in layers:
            if "num_envs" in vars(layer):
                layer.num_envs = len(envs)
        return layers[-1]

    def single_action_space(self, top: Any) -> gym.Space:
        return top.single_action_space

    def reset(self, top: Any, observations: Any = None) -> Any:
        """Given `observations`, as if the envs had been reset to them."""
        top.unwrapped.shown = observations
        return top.reset()[0]


class TrainerWrappers(NamedTuple):
    """All that lies between the env and the trainer."""

    of_env: Wrappers | None = None
    """None stands for the wrappers of the curriculum's own factory."""
    of_vector: VectorWrappers | None = None

    @property
    def names(self) -> list[str]:
        parts = self.of_env, self.of_vector and self.of_vector.copied
        return [name for part in parts if part for name in part.names]


class TrainerPolicy:
    """A function from a batch of the trainer's observations to its actions, and their wrappers."""

    def __init__(
        self, function: Callable[[Any], Any], wrappers: Callable[[], TrainerWrappers]
    ) -> None:
        self.function, self.wrappers = function, wrappers

    def begin(self, envs: Sequence[gym.Env]) -> Callable[[Any], Any]:
        """What acts in one episode of each env. A function with a memory has `reset`."""
        if reset := getattr(self.function, "reset", None):
            reset()
        return self.function
