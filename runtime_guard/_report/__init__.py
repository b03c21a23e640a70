"""Findings and figures on their way to the user."""
