"""An interpreter for much of the language, written from the manual alone.

The `ref` device runs what the front end made of a kernel, so it repeats the front end's mistakes.
This one starts from the source text, and imports nothing of kernelc. It computes as mode `exact`
does, and has no answer for a NaN or an infinity.
"""
