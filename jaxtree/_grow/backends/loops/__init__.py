"""The `loops` back end. `backend.py` divides a pass into calls of the kernels in the other modules."""
