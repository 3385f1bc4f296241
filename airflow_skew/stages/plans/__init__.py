"""Tie a stage to its place in the query plan, and read the plan's text."""
