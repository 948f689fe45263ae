"""Day and night profiles: two sets of image settings, of which the simulated lighting selects one."""
