"""A local web page over the commands, for people who do not use a terminal.

A form becomes the words of a command, which runs in this process and leaves a transcript to show.
pandas and the models are imported only where they are used, so that the first page shows at once.
"""
