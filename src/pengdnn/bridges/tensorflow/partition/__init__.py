"""Groups the translated nodes into regions."""
