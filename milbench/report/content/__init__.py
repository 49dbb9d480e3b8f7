"""What a report says, in no particular format."""
