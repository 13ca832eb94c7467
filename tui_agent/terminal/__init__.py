"""Commands on PTYs: SessionManager, the keeper process, the emulator and text for the model."""
