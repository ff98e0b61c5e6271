"""Read a table that arrives in batches."""
