"""The command line: arguments, the headless printer and the demo."""
