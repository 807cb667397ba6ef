"""A local web page over the commands, for people who do not use a terminal.

A form becomes the words of a command, which runs in this process and leaves a transcript to show.
Each screen has a module named `*_page`. Those import pandas and the models, so `server` imports
them only when they are first needed, and the first screen shows at once.
"""
