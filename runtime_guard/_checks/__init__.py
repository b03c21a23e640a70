"""The checks, a file for each rule or family. `table` says which of them an op meets."""
