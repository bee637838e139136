"""The restricted Boltzmann machines of Koren (2009), section VI."""
