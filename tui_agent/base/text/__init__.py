"""Text for the model and the screen: counting it, cutting it and making it harmless."""
