"""Wires one conversation together: prompt, config, tools, approvals and history."""
