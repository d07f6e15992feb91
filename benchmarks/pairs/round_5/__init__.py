"""Faulty chat applications and their sound twins, model-written from public bug reports."""

from . import agents, chains, sdks

PAIRS = [*chains.PAIRS, *sdks.PAIRS, *agents.PAIRS]
