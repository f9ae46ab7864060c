"""Finds the ops after an optimizer's step that are still its update.

A job may then average its weights or zero its gradients, before or after it loads the next batch.
"""

from collections.abc import Container

from .events import Event, Step, StorageFacts


def _list_written(event: Event) -> list[int]:
    return [use.storage for use in (*event.results, *(event.operands[i] for i in event.writes))]


def extend_updates(step: Step, facts: list[StorageFacts], kept: Container[int]) -> None:
    """Gives the optimizer what makes lasting state from weights or gradients.

    `kept` has the storages that outlive the step.
    """
    loose = [each for each in step.events if each.site.follows_optimizer]
    used = {
        use.storage
        for event in step.events
        if not event.site.follows_optimizer
        for use in event.operands
    }
    derived: set[int] = set()
    for event in loose:
        if any(
            use.storage in derived or facts[use.storage].role in ("parameters", "gradients")
            for use in event.operands
        ):
            derived.update(_list_written(event))
    # What a pass reads, such as a batch with noise by a model's schedule, is made for that pass.
    needed = {each for each in derived if each in kept and (each in step.held or each not in used)}
    for event in reversed(loose):
        if not needed.isdisjoint(_list_written(event)):
            event.site = event.site._replace(scope="optimizer")
            needed.update(use.storage for use in event.operands)
