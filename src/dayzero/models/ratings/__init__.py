"""Rating prediction: time-aware RBMs, Bayesian factors, a bias baseline and their blend."""
