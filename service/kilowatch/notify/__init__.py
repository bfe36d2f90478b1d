"""Messages to people, when an object crosses their threshold or a candidate is withdrawn."""
