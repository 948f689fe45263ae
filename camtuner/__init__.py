"""The daemon that keeps a camera's image settings where its analytics see best."""
