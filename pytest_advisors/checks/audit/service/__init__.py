"""Audits a running service, in any language, over HTTP."""
