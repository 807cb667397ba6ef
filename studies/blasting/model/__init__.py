"""The one model that answers: a law with a published prior, and a term for each cause of error."""
