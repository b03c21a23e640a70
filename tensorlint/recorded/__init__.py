"""`.tensorlint-facts.json`: its format, and what ties an entry to the code that made its value."""
