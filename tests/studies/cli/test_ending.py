import re
import shlex

from driving import CLEAN, MODELS, QUICK, UNREADABLE_NUMBER, call

from studies.ppv import STUDY
from studies.report.model_names import in_few_words
from wrf.learners import LEARNERS


def test_a_run_ends_on_the_answer_and_on_commands_that_work(home):
    ran = call("--data", CLEAN, *QUICK, "--home", home)
    models, _, answer = ran.stdout.partition("HOW MUCH MAY BE LOADED")
    assert "grey wolf" in models and not set(MODELS) & set(answer.split())
    assert "It held for" in models and len(answer.splitlines()) <= 24
    charge, report = (
        call(*shlex.split(words)) for words in re.findall(r"  python -m studies.ppv (.*)", answer)
    )
    assert re.search(r"load at most ([\d.]+) kg", answer)[1] in charge.stdout.split()
    assert report.stdout.strip().endswith(".html")
    others = [call("inspect", "--data", CLEAN), call("list", "--home", home)]
    for result in (ran, charge, *others):
        assert result.exit_code == 0 and not UNREADABLE_NUMBER.findall(result.output)


def test_every_model_is_explained_in_words_of_its_own():
    names = [*MODELS, *LEARNERS, "cart_bagged_screened", "woa_200", "tsa_improved", "firefly"]
    words = [in_few_words(name, STUDY, []) for name in names]
    assert len(set(words)) == len(names) and not any("own model" in each for each in words)
    assert in_few_words("cart", STUDY, ["cart"]) == "your own"
