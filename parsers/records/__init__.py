"""What was observed, as typed records. Nothing is concluded here."""
