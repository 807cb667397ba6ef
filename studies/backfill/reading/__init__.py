"""Reading a laboratory's sheet or a plant's log: what only this field knows about them."""
