"""Rows of styled text, and the widgets that paint only those rows that are visible and have changed."""
