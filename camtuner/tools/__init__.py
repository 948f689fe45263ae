"""The implementation of the commands that run outside the daemon: init, audit, enhance, bench, pretrain and demo."""
