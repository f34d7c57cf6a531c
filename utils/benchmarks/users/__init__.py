"""Kernels as users write them from the manual, beside the same code in CUDA C, Triton and ISPC.

free/ has the kernels whose peer on cuda is free.cu. rows/ has those with a group for each row,
whose peers are in triton_rows.py, and group/ has the same with `group(…)` loops. None of them is
tuned for kernelc, and none may be: it is the compiler that has to make them fast.
"""
