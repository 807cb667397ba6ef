"""Reading a laboratory's sheet or a plant's log: the steps that are specific to backfill."""
