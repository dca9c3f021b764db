"""Rounds: schedules, the kernel template, stopping and counters."""
