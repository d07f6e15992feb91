"""Faulty and sound twins that a model wrote from public bug reports, without seeing the audit."""
