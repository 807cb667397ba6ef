from driving import answer


def test_inspect_counts_the_bounds_and_takes_an_option_for_a_coordinate(samples):
    season = samples / "site" / "season.xlsx"
    told = answer("inspect", "--data", season, "--shot-easting-column", "Holes")
    assert (told["rows"], told["censored"]) == (160, 35)
    assert told["roles"]["shot_easting"] == "Holes"
    assert any("disagree" in note for note in told["notes"])
