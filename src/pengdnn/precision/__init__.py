"""Lower precision, as far as an accuracy gate allows."""
