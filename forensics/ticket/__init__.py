"""A support attachment: the evidence pseudonymised, and analysed again, so that its recipient gets the same result."""
