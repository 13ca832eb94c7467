"""What each action does, by topic. A method is named after its action, and gets what followed the command."""
