"""The configuration file: its schema, its parser, and the passwords that it refers to."""
