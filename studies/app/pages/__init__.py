"""Each page's addresses: what they show, and what their forms do."""
