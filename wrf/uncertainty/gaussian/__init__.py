"""A Gaussian model of rows that arrive in order, as a sum of terms that a field declares.

`terms` and `bases` describe it, `variances` learns how large each term is, `filtering` takes the
rows in, and `model` is the result.
"""
