"""What only a blasting engineer would know in reading a site's sheet."""
