"""Sizes for tests that run small in `make test`, and in full in `make test-live`."""

import os

import pytest


def short_and_full(short, full):
    """Parameters: one for each tier."""
    return [short, pytest.param(full, marks=pytest.mark.live)]


def examples(full):
    """For Hypothesis, whose tests are in both tiers."""
    return full if os.environ.get("TEST_TIER") == "live" else full // 5
