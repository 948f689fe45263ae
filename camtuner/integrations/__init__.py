"""The daemon's interfaces to users and other programs. They read its state and events, and send it commands."""
