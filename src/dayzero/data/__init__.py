"""From files and frames to checked events and features."""
