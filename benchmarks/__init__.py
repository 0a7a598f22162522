"""jaxml beside its peers: `python -m benchmarks [case ...]`."""
