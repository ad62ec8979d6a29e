"""Us and the peers, side by side on the same photos in one run."""
