"""What serves only the stored formats of earlier releases."""
