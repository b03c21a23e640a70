"""What can be done to a value: attributes, items, operators and calls."""
