"""The site model behind every answer: a prior law, plus a Gaussian term for each cause of error."""
