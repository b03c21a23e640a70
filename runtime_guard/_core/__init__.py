"""What the checks and the hooks share: places, ops, options, values, records and the session."""
