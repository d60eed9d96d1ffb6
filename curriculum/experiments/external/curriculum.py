"""`Curriculum`: a generator, made for your env and served to your own trainer."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Snapshot
from goal_curriculum.core.errors import require
from goal_curriculum.core.files.imports import names_code
from goal_curriculum.core.files.snapshots import load_snapshot, save_snapshot
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.learning import Critic
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.tasks import Part
from goal_curriculum.core.wrappers.reset import ResetOptions, ResetWrapper
from goal_curriculum.core.wrappers.single import ServedEnv
from goal_curriculum.core.wrappers.trainer_server import TrainerServer
from goal_curriculum.core.wrappers.trainer_wrappers import (
    TrainerPolicy,
    TrainerWrappers,
    chain,
    names_of,
)
from goal_curriculum.core.wrappers.vector import ServedVectorEnv
from goal_curriculum.core.wrappers.worker import WorkerSpec, WorkerWrapper, with_worker_wrapper
from goal_curriculum.envs.external.sources import EnvSource
from goal_curriculum.experiments.building.assembly import env_generator
from goal_curriculum.experiments.building.compatibility import chosen_part
from goal_curriculum.experiments.external.identities import described
from goal_curriculum.experiments.external.opening import name_of, open_environment
from goal_curriculum.experiments.external.trainer_episodes import ExternalPolicy, ExternalSandbox
from goal_curriculum.experiments.external.trainer_run import (
    BatchFunction,
    ExternalRun,
    external_critic,
)
from goal_curriculum.experiments.settings.env_defaults import suited_generator
from goal_curriculum.experiments.settings.resolution import read_settings
from goal_curriculum.experiments.settings.schema import Settings
from goal_curriculum.experiments.settings.sources import read_table
from goal_curriculum.experiments.settings.unused import require_effect
from goal_curriculum.experiments.settings.values import Value

GeneratorFactory = Callable[[Sandbox, np.random.SeedSequence], StateGenerator]


class Curriculum:
    """Chooses the start or the goal of each episode, in one env or in many workers.

    `env` is a Gymnasium id, or a function that makes the env. `generator` is a name from
    `curriculum list`, a `StateGenerator`, or a function of a sandbox and a seed that gives one;
    by default it suits the env. `settings` are the generator's and the env's, named as on the
    command line. With `out`, `evaluate` keeps a run folder and its report there.
    """

    make_env: Callable[[], gym.Env]
    """Makes a worker's env. It can be sent to another process."""
    follow: Callable[[gym.Env], gym.Env]
    """The wrapper that makes a worker's env of one that you made."""

    def __init__(
        self,
        env: str | Callable[[], gym.Env],
        generator: str | StateGenerator | GeneratorFactory | None = None,
        *,
        seed: int = 0,
        env_kwargs: Mapping[str, Any] | None = None,
        reset_options: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        out: Path | str | None = None,
    ) -> None:
        flags = dict(settings or {}) | {"seed": seed}
        given = {"env_kwargs": env_kwargs, "reset_options": reset_options}
        if generator is not None:
            flags["generator"] = name_of(generator)
        if out is not None and (saved := RunFolder(out).settings).is_file():
            # A folder's rows are all scored by the rule that it began with.
            flags = {"task_version": read_table(saved).get("env.task_version", 1)} | flags
        world, flags = open_environment(env, flags, env_kwargs, reset_options)
        # Other trainers cannot end episodes early, which is much of what frontier gains.
        if not getattr(world, "preset", None):
            flags = {"generator": suited_generator(world, "archive")} | flags
        self.settings, chosen = read_settings(None, flags).resolve(world)
        arguments = {"env": env, "seed": True, "generator": generator} | given
        _require_effect_outside(self.settings, settings or {}, chosen, arguments)
        self.world = world.varying(chosen_part(world, self.settings.run.generator))
        self.sandbox = ExternalSandbox(self.world)
        self._critic: dict[str, Any] = {"discount": 0.98, "bounds": None}
        if generator is None:  # The default must work in any trainer.
            self.sandbox.critic = Critic(lambda inputs: np.zeros(len(inputs)), (0.0, 0.0), 0.98)
        self.generator, parts = self._build(generator, np.random.SeedSequence(seed))
        self.task_server = TrainerServer(self.generator)
        # A generator of the user's own may not know that the env takes no goals, and must hear so.
        takes_goals = self.world.sets_goals or names_code(self.settings.run.generator)
        self._worker_spec = WorkerSpec(
            sets_starts="starts" in parts,
            sets_goals="goals" in parts and takes_goals,
            starts_are_seeds=not self.world.restores,
            watches=self.generator.watches,
            horizon=self.world.horizon,
            reads_last_step=self.world.check_result.reads_last_step,
            sound_limit=self.world.check_result.sound_limit,
        )
        ours = ResetWrapper | ResetOptions
        names = names_of([layer for layer in chain(world.spare.env) if not isinstance(layer, ours)])
        self._wrapped_env = partial(_wrapped_env, world.source, names)
        worker_wrapper = partial(WorkerWrapper, spec=self._worker_spec)
        self.make_env = self.follow = partial(self._wrapped_env, worker_wrapper)
        self._run = ExternalRun(self.settings, self.sandbox, self.task_server, out)
        if not isinstance(generator, str | None):
            self._run.method["own_generator"] = described(generator)

    def _build(
        self, given: str | StateGenerator | GeneratorFactory | None, seed: np.random.SeedSequence
    ) -> tuple[StateGenerator, tuple[Part, ...]]:
        if given is None or isinstance(given, str):
            return env_generator(self.settings, self.sandbox, seed)
        generator = given if isinstance(given, StateGenerator) else given(self.sandbox, seed)
        require(isinstance(generator, StateGenerator), f"{given} must give a StateGenerator")
        return generator, ("starts", "goals")

    def wrap(self, env: gym.Env | None = None) -> gym.Env:
        """One env that takes its tasks from this curriculum: yours, or else a new one."""
        served = partial(ServedEnv, spec=self._worker_spec, server=self.task_server)
        return self._wrapped_env(served, env)

    def connect(self, envs: gym.vector.VectorEnv) -> gym.vector.VectorEnv:
        """Serve a vector env whose workers come from `make_env` or `follow`. Use the result."""
        return ServedVectorEnv(envs, self.task_server)

    def use(
        self,
        policy: BatchFunction | TrainerPolicy | None = None,
        critic: BatchFunction | TrainerPolicy | None = None,
        discount: float | None = None,
        value_range: tuple[float, float] | None = None,
        name: str | None = None,
        *,
        hyperparameters: Mapping[str, Any] | None = None,
        wrappers: bool = False,
    ) -> None:
        """Lend your learner to the generators that need it. Both functions take a batch of
        observations, as `evaluate`'s policy does. `policy` gives exploring actions, and `critic`
        the expected returns under `discount`. Their `value_range` follows from the env's reward,
        unless you scale that. The trainer's `name` and `hyperparameters` tell methods apart in
        reports. What you leave out stays as it was."""
        if policy:
            self.sandbox.policy = ExternalPolicy(self.world, self._wrapped(policy, wrappers))
        given = {
            "function": critic and self._wrapped(critic, wrappers),
            "discount": discount,
            "bounds": value_range,
        }
        self._critic |= {key: value for key, value in given.items() if value is not None}
        if "function" in self._critic:
            self.sandbox.critic = external_critic(self.world, **self._critic)
        self._run.trainer = name or self._run.trainer
        self._run.method |= {
            key: described(value) for key, value in (hyperparameters or {}).items()
        }

    def _wrapped(self, function: BatchFunction | TrainerPolicy, wrappers: bool) -> TrainerPolicy:
        if isinstance(function, TrainerPolicy):
            return function
        return TrainerPolicy(function, self.task_server.wrappers if wrappers else TrainerWrappers)

    @property
    def steps(self) -> int:
        """All simulator steps so far: the trainer's, and the generator's own."""
        self.task_server.sync()
        return self.task_server.training_steps + self.generator_steps

    @property
    def generator_steps(self) -> int:
        """Walks and trials. Add them to your trainer's count for a fair comparison."""
        return sum(self.sandbox.steps.values())

    @property
    def out(self) -> Path | None:
        return self._run.path

    def evaluate(self, policy: BatchFunction | TrainerPolicy, *, wrappers: bool = False) -> float:
        """The policy's success on the env's own resets. With `out`, the report gets a new row.

        The policy sees and acts on the env as its factory makes it, or with `wrappers` through
        copies of those that you train with. A row of its batch stays with one episode; if it has
        `reset()`, that is called before each batch of episodes.
        """
        self.task_server.sync()
        return self._run.evaluate(self._wrapped(policy, wrappers))

    def finish(self) -> None:
        """Mark the report as finished, and let go of its folder. Training may still go on."""
        self._run.finish()

    def snapshot(self) -> Snapshot:
        return {
            "kind": self._kind,
            "dealer": self.task_server.snapshot(),
            "sandbox": self.sandbox.snapshot(),
            "run": self._run.snapshot(),
        }

    @property
    def _kind(self) -> str:
        name = self.settings.run.generator.rpartition(":")[2]
        return f"{name} on the {self.world.varies} of an env with {self.world.sizes}"

    def restore(self, snapshot: Snapshot) -> None:
        found = snapshot.get("kind", "no curriculum")
        require(found == self._kind, f"this is {self._kind}, but what was saved is {found}")
        self.task_server.restore(snapshot["dealer"])
        self.sandbox.restore(snapshot["sandbox"])
        self._run.restore(snapshot["run"])
        self.task_server.refill()

    def save(self, path: Path | str) -> None:
        """All that the curriculum has learned, as an `.npz` file that loads without any code."""
        save_snapshot(Path(path), self.snapshot())

    def load(self, path: Path | str) -> None:
        """Carry on from `save`, in a curriculum made with the same arguments."""
        self.restore(load_snapshot(Path(path)))


def _wrapped_env(
    source: EnvSource,
    factory_names: list[str],
    wrapper: Callable[[gym.Env], WorkerWrapper],
    env: gym.Env | None = None,
) -> gym.Env:
    """`env`, or a new one, as a worker. As a method, it would take the generator to the workers."""
    prepared = source.make() if env is None else source.prepared(env)
    return with_worker_wrapper(prepared, wrapper, factory_names)


def _require_effect_outside(
    settings: Settings, typed: Mapping[str, Any], given: list[Value], arguments: Mapping[str, Any]
) -> None:
    """Only the env's and the generator's settings count here, unless an argument overrides them."""
    for name in typed:
        key = name.lower().replace("-", "_").removeprefix("env.")
        require(
            not arguments.get(key), f"{name} is an argument of Curriculum, not one of `settings`"
        )
    for each in given:
        counts = each.section in ("env", settings.run.generator)
        require(
            counts or (not each.section and each.key in ("seed", "generator")),
            f"{each.name} has no effect in another trainer, whose learner, rewards and "
            "observations are its own; `settings` takes the env's and the generator's",
        )
    require_effect(given)
