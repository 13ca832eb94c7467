"""What goes to the model before each step: the user's messages, and the app's news."""
