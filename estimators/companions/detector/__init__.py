"""A small site-specific detector, MSRB-PeleeNet (Kim 2023), and its adaptation to a camera's background."""
