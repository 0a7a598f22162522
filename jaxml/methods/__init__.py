"""What is not an argmin by gradient: neighbours, shapes, closed-form classifiers, forecasts."""
