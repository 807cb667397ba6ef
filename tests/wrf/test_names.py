import wrf


def test_the_documented_modules_need_no_import_of_their_own():
    modules = {"samplers", "weights", "metrics", "learners", "screening", "verdict", "explain"}
    assert modules <= set(wrf.__all__)
    assert "style" in wrf.plots.__all__
