"""Read data files into typed columns, and write prediction files.

`formats.open_table` opens a file of any format as a `Table`. `training.read_training_data` infers its column
types for a fit, and `model_input` reads it by the columns of a fitted model. Nothing here prints: errors are
raised, and notes go to `messages.collect_notes`. `read.read_table` offers both to Python users. Importing
the package imports nothing.
"""
