"""Whole data sets and Python objects to tables."""
