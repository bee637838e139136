"""The model for logs of actions: what will this user choose next, out of the whole catalogue?"""
