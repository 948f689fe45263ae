"""The running process: start-up, one worker for each camera, reloads, signals and systemd."""
