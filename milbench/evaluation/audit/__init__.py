"""What a shortcut would have been worth."""
