"""TextGenerationLoop, its messages and events, and the Gateway and Tool protocols."""
