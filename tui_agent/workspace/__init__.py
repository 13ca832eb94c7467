"""The project's files: reading, editing, patching and searching them, and the app's own git."""
