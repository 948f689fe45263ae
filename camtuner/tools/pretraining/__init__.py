"""Pre-trains a policy with offline SARSA on the virtual camera, so that it tunes well from its first minute."""
