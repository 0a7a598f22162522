"""Solvers for a J with kinks, in its penalty or in its loss."""
