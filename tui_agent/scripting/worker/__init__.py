"""The process that runs scripts. It imports the standard library alone."""
