"""Word lists."""

import re
import unicodedata


def mentions(words: str, pattern: str) -> bool:
    """Whether the pattern matches whole words. In Chinese, every character is a word."""
    return bool(pattern and re.search(_whole(pattern), words))


def without(words: str, pattern: str) -> str:
    """The words that are left once those that the pattern matches are gone."""
    return " ".join(re.sub(_whole(pattern), " ", words).split())


def _whole(pattern: str) -> str:
    letter, chinese = "[a-zа-я0-9]", "[\u4e00-\u9fff]"
    return f"(?:(?<!{letter})|(?={chinese}))(?:{pattern})(?:(?!{letter})|(?<={chinese}))"


_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")


def plain_words(text: str) -> str:
    """Lower-case words without accents or punctuation: `MaxCharge_Año` is `max charge ano`."""
    text = _CAMEL.sub(" ", re.sub(r"[º°#№]", " ", text))
    text = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i").replace("ł", "l"))
    return " ".join(re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", text)))


PREDICTED = (
    r"pred|predi[ck]\w*|estim\w*|est|calc\w*|expected|forecast|fitted|model\w*|theoretical|residual"
    r"|error|previst[oa]|predich[oa]|^(upper|lower)$"
)


LIMITS = (
    r"(?<!liquid )(?<!plastic )limite?|allow\w*|permi\w*|safe|criteri\w*|threshold|required|pass"
    r"|exceed\w*|complian\w*|cumpl\w*|conform\w*|eingehalten"
)


NOTES = (
    r"remarks?|comments?|notes?|observations?|observaciones|observacoes|comentarios?|remarques?"
    r"|bemerkung\w*|description|status|result|备注"
)


PEOPLE = r"operator|engineer|technician|by"


REMARKS = f"{NOTES}|{PEOPLE}"
