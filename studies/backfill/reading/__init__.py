"""What only a laboratory would know in reading its sheet."""
