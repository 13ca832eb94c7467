"""Scripts: the tag parser, ScriptSession and the worker process."""
