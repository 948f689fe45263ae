"""A randomized A/B test of the tuned settings against the baseline, on the user's own camera and without labels."""
