"""Bayesian time-aware matrix factorisation by block Gibbs sampling."""
