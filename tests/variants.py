"""Leave most variants of a costly test to `make test-slow`."""

import pytest


def slow_except(variants, *kept):
    assert all(each in variants for each in kept)
    return [each if each in kept else pytest.param(each, marks=pytest.mark.slow) for each in variants]
