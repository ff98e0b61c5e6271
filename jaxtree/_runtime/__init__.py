"""Devices, threads, kernels, their cache, and the array namespace. Importing the package imports nothing."""
