"""The detectors and matchers whose results the tuner improves, and their scoring against labels."""
