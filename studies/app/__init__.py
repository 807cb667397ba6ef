"""A local web page over the commands, for people who do not use a terminal.

A form's values become command-line arguments. A question's command runs in this process, and its
output is collected and shown. A study's run is a subprocess. A site's screens are in the modules
named `*_page`. Those import pandas and the models, so `server` imports them late, and the list of
sites shows at once.
"""
