"""One Gaussian model of the logarithm of strength: a law, each batch's effect, and time.

It models *weakness*, the negative logarithm, since the shared machinery guards the high side.
"""
