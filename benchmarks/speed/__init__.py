"""Times the commands and the daemon's interfaces against baselines. `__main__` has the usage."""
