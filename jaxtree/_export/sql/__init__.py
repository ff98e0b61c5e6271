"""A model as one SELECT: `inputs` reads the table, `cases` or `walk` scores it, and `query` joins them."""
