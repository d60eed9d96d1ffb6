"""Whether a run's generators and learner fit its environment, and if not, what to change.

Their registry entries state what they require, and an environment declares its `Capabilities`.
"""

from typing import TYPE_CHECKING, TypeVar, cast

from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.files.imports import names_code
from goal_curriculum.core.protocols import World
from goal_curriculum.core.tasks import Part
from goal_curriculum.envs import EXTERNAL_ENVS
from goal_curriculum.experiments.building.learners import LEARNERS
from goal_curriculum.experiments.building.registry import GENERATORS

if TYPE_CHECKING:
    from goal_curriculum.experiments.settings.schema import Settings

AnyWorld = TypeVar("AnyWorld", bound=World)

MAX_VALUES = 10_000
MAX_BATCH_BYTES = 8 * 2**30


def choosing(part: Part, in_pair: bool = False) -> list[str]:
    """The generators that can choose that part; `in_pair`, while another chooses the other."""
    return [
        name
        for name, entry in GENERATORS.items()
        if part in entry.requires and not (in_pair and entry.chooses_both)
    ]


def lacks(world: World, generator: str, part: Part) -> str:
    """What the environment must add or mend for that generator to choose `part`, if anything."""
    required = GENERATORS[generator].requires[part]
    # Finding a way to restore takes an experiment, so it is asked for only if all else is there.
    if [each for each in required if not world.capabilities.has(each)] == ["restore_states"]:
        world = world.restoring()
    return world.capabilities.lacks(required)


def suited_world(world: AnyWorld, generator: str, needs_states: bool = False) -> AnyWorld:
    """With the part that this generator chooses, and with states only if it restores them."""
    part = chosen_part(world, generator)
    required = () if names_code(generator) else GENERATORS[generator].requires.get(part, ())
    suited = world.restoring() if needs_states or "restore_states" in required else world
    if suited is not world:
        world.close()
    return cast(AnyWorld, suited.varying(part) or suited)


def chosen_part(world: World, generator: str) -> Part:
    """Where either will do: the generator's only part, the one asked for, or the one that fits."""
    capabilities, usual = world.capabilities, world.varies
    if names_code(generator) or not capabilities.either_part:
        return usual
    if part := GENERATORS[generator].only or capabilities.preferred_part:
        return part
    is_reverse = GENERATORS[generator].is_reverse("starts")
    if capabilities.few_tasks and is_reverse and not lacks(world, generator, "starts"):
        return "starts"
    other: Part = "goals" if usual == "starts" else "starts"
    return other if lacks(world, generator, usual) and not lacks(world, generator, other) else usual


def require_fit(settings: "Settings", world: World, trains: bool = True) -> None:
    """Raise an `InputError` with the first misfit. Without `trains`, another trainer learns."""
    if trains:
        _require_learner_fit(settings, world)
    for name, part in _roles(settings, world):
        lack = lacks(world, name, part)
        require(not lack, f"{name} cannot choose the {part} of this env: {lack}")


def _roles(settings: "Settings", world: World) -> list[tuple[str, Part]]:
    """Each registered generator in use with its part, if it and the environment have that part."""
    run, capabilities = settings.run, world.capabilities
    if capabilities.either_part or names_code(run.generator):
        whose = "env" if capabilities.either_part else "generator"
        require(not run.goal_generator, f"your own {whose} takes no --goal-generator")
        return [] if names_code(run.generator) else [(run.generator, world.varies)]
    has_goals = world.varying("goals") is not None
    has_both = has_goals and world.varying("starts") is not None
    alone = f"for {run.task} choose --generator from {', '.join(choosing(world.varies))}"
    together = (
        f"pair --generator {'|'.join(choosing('starts', in_pair=True))} "
        f"with --goal-generator {'|'.join(choosing('goals', in_pair=True))}"
    )
    if not run.goal_generator:
        require(
            run.generator in choosing(world.varies),
            f"{run.generator} chooses {GENERATORS[run.generator].only}, but {run.task} is tested "
            f"on many {world.varies}; {alone}" + f", or {together}" * has_both,
        )
        return [(run.generator, world.varies)]
    if not has_both:
        reason = "has one start" if has_goals else "has one goal"
        reason = "draws its own starts" if capabilities.draws_starts else reason
        raise InputError(f"{run.task} {reason}, so it takes no --goal-generator; {alone}")
    roles: list[tuple[str, Part]] = [(run.generator, "starts"), (run.goal_generator, "goals")]
    sections = settings.generator, settings.goal_generator
    for (name, part), section in zip(roles, sections, strict=True):
        require(name in choosing(part), f"{name} cannot choose {part}; {together}")
        require(
            not GENERATORS[name].chooses_both,
            f"{name} chooses the starts too; use it alone, on an environment of goals",
        )
        other = ("goal", "goals") if part == "starts" else ("start", "starts")
        for key in other * (run.generator != run.goal_generator):
            is_set = vars(section).get(key)
            require(not is_set, f"{name}.{key} has no effect: here {name} chooses {part}")
    return roles


def _require_learner_fit(settings: "Settings", world: World) -> None:
    run, spec, learner = settings.run, world.observation_spec, LEARNERS[settings.run.learner]
    observation, goal, action = world.sizes
    largest = max(observation - spec.pixels, goal, action)
    require(largest <= MAX_VALUES, f"over {MAX_VALUES:,} values in {world.sizes}")
    batch_bytes = 8 * max(settings.learner.batch_steps, run.simulations) * world.sizes.inputs
    require(batch_bytes <= MAX_BATCH_BYTES, "a batch would take over 8 GB; lower batch_steps")
    for network in [settings.policy.recurrence, *["camera"] * bool(spec.image)]:
        able = [name for name, entry in LEARNERS.items() if network in entry.networks]
        wanted = "a camera" if network == "camera" else f"recurrence = {network}"
        require(run.learner in able, f"{wanted} needs --learner {' or '.join(able)}")
    require(spec.choices or not settings.policy.categorical, "categorical needs discrete actions")
    if learner.needs_reward_machine and (lack := world.capabilities.lacks(["reward_machine"])):
        raise InputError(f"{run.learner} needs an env with stages: {lack}")
    if settings.senses.camera and run.task in EXTERNAL_ENVS:
        has_machine = world.capabilities.reward_machine is not None
        require(not has_machine, "a camera would hide the machine's state; leave --camera out")
    if run.added_reward:
        require(
            learner.takes_added_reward,
            f"{run.learner} works out its rewards anew in replay, so it takes no added reward",
        )
        require(
            spec.sees_desired and not (spec.image or spec.is_stacked),
            f"{run.added_reward} takes no camera, history or hidden goal",
        )
