"""How sure a fit is: posteriors, the bootstrap, Bayesian regression, and bounds on the error."""
