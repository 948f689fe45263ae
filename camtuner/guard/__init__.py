"""The only code that writes a camera's settings. It journals each write, so that the baseline can be restored.

The baseline is the user's own settings: the values that anyone other than camtuner set. Tuned values are those that
camtuner wrote.
"""
