"""The host side of a fit: input checks, precision, bursts of steps, and the result."""
