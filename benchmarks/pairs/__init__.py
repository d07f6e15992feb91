"""Faulty and sound twins, written by a model from public bug reports, with no sight of the audit."""
