"""The three panes. Each shows a model that it is given, and holds no truth of its own."""
