"""Fits and runs on disk, in a format that holds no code. docs/saving.md describes it."""
