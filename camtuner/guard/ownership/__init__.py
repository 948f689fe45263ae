"""Decides whether each control's value is the user's baseline or was written by camtuner. All functions are pure.

The method is multiple hypothesis tracking. `explanations` extends each stored history by every combination of events
that could have produced a reading, `scoring` adds their `costs`, and `reconcile` keeps the cheapest histories.
A restore acts only where the plausible histories agree. Unlikely histories are kept, so that later readings can still
prove one right.
"""
