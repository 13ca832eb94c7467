"""Modes, command parsing and the sandbox's command line."""
