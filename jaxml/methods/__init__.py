"""What is not an argmin by gradient: closed forms, neighbours, kernels, clusters, rules."""
