"""What every other package builds on: arrays, kernels, settings, files and the model file."""
