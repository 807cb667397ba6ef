from types import SimpleNamespace

from studies.answers.site_margins import with_site_margins


@with_site_margins
class Predictor:
    provenance = SimpleNamespace(site_options={"max-solids": "76", "receptors": "houses.csv"})

    def mix(self, max_solids=None):
        return max_solids

    def check(self, *, receptors=None):
        return receptors


def test_the_sites_margin_applies_unless_the_caller_gives_a_value():
    assert Predictor().mix() == Predictor().mix(max_solids=None) == 76
    assert Predictor().mix(78) == 78


def test_the_sites_receptors_apply_unless_the_caller_gives_others():
    assert Predictor().check() == "houses.csv"
    assert Predictor().check(receptors="schools.csv") == "schools.csv"
