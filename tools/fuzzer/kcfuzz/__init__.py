"""The differential fuzzer: see docs/internals/fuzzing.md."""
