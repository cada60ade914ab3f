"""Signals. Start with the table of states in claims.py."""
