"""The criteria. Each says what a row adds to some sums, and what those sums are worth."""
