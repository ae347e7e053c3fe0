"""Times models and their regions."""
