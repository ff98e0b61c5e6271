"""Score a model, check its features for leakage, and render the report as text, JSON or a web page.

Each renderer returns a string, and nothing here prints. Importing the package imports nothing.
"""
