"""Tomorrow's shot: the charge that every receptor allows, at one place or over the whole pit."""
