"""Finds scene events in recorded video, and reports them as SNVA (the Volpe Center's SHRP 2 video analytics) does."""
