"""An interpreter for the integer part of the language, written from docs/language.md alone.

The `ref` device runs what the front end made of a kernel, so it repeats the front end's mistakes.
This one starts from the source text, and imports nothing of kernelc.
"""
