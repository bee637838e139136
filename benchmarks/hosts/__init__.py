"""Checks across hosts that are made from Linux namespaces. They need root and iproute2."""
