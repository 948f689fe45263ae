"""The command line. Each command imports its dependencies when it runs, which keeps the daemon's memory use low."""
