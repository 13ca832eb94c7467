"""Files: reading, editing, patching, searching, outlines and checkpoints."""
