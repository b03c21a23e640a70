"""Runs for hints, which must hold on every call where a finding needs only one."""
