"""The `loops` back end. `backend.py` cuts a pass into calls of the kernels in the other modules."""
