"""For property tests: Hypothesis's settings, and random choices that it can shrink."""

import random
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st


def examples(count):
    """Gives a property test `count` examples in each batch (see the fixture `batch`).

    Keep it below ten for a costly test: from ten on, Hypothesis spends most examples on tiny ones and near copies.
    """
    configure = settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        print_blob=True,
        suppress_health_check=[
            *(HealthCheck.too_slow, HealthCheck.data_too_large, HealthCheck.large_base_example),
            HealthCheck.function_scoped_fixture,  # `example_world` gives each example databases of its own.
        ],
    )
    return lambda test: pytest.mark.usefixtures("batch")(configure(test))


class Choices:
    """Some methods of `random.Random`, with answers that Hypothesis draws.

    A failure shrinks towards first items, low numbers, and `random() < chance` being false. Hypothesis's own `random()`
    favours the ends of its range, which would take such a chance far more often than it says.
    """

    def __init__(self, rng):
        self._rng = rng

    def __repr__(self):
        return "choices()"

    def __getattr__(self, name):
        return getattr(self._rng, name)

    def random(self):
        return (19 - self._rng.randrange(20)) / 20

    @contextmanager
    def seeded(self):
        """One drawn seed gives all the block's answers. For other threads, and for draws that depend on timing."""
        drawn, self._rng = self._rng, random.Random(self._rng.randrange(256))
        try:
            yield
        finally:
            self._rng = drawn


@st.composite
def choices(draw):
    # Hypothesis begins with the simplest example of all, which would use up one of very few. The filter rejects it.
    draw(st.integers(0, 9).filter(bool))
    return Choices(draw(st.randoms(use_true_random=False)))


@contextmanager
def example_world(like):
    """Empty databases on the servers of the world `like`. A failure is reported with their SQL and mapping."""
    with type(like)(like.source, like.mongo, like.folder) as world:
        scripts, run_sql = [], world.sql

        def record(script):
            scripts.append(script)
            return run_sql(script)

        world.sql = record
        world.path.write_text("")
        try:
            yield world
        finally:
            note("\n".join([*scripts, world.path.read_text()]))
