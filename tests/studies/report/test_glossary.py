from studies.report.evidence import glossary_section
from studies.spec.study import Section
from wrf.metrics import score


def test_the_glossary_says_of_which_value_a20_takes_its_share():
    (table,) = glossary_section([Section("Test a20")], {}).tables.values()
    assert table["term"].tolist() == ["a20"]
    assert "within 20% of their prediction" in table["meaning"][0]
    # Each error is under 20% of the prediction, and over 20% of the measurement.
    assert score([81, 162], [100, 200])["a20"] == 1
