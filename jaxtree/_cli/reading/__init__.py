"""From a file, as its user has it, to typed columns. Each format becomes one view in DuckDB."""
