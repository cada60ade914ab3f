"""Checks of the rules that safety rests on. docs/architecture.md states the rules."""
