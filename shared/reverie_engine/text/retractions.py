"""Whether a later English text takes back a preference or an instruction.

It errs towards yes, since all that follows is a label, or a person's second look.
"""

import re

from reverie_engine.text import changes, terms
from reverie_engine.text.topics import name_others

LEAST_COSINE = 0.35
_ENDS = re.compile(
    r"\b(?:any ?more|any longer|no longer|no need to|outgr[eo]wn?|gr[eo]wn? out of|g[ia]ven? up"
    r"|stopped|quit|changed my mind|(?:scrap|forget|ignore) (?:that|what|the)"
    r"|(?:fine|ok|okay) now)\b"
)
_TURNS = re.compile(r"\b(?:now|nowadays|these days|actually|instead|started|switched)\b")
_ADDS = re.compile(r"\b(?:also|too|as well|still|as (?:ever|always|usual))\b")
_DENIES = re.compile(r"n['’]t\b|\b(?:no|not|never|nothing|cannot|avoids?|hates?)\b")
_FIGURE = re.compile(
    r"\d+(?:[.,:]\d+)*|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|noon)\b"
)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w+")
_READ_CHARACTERS = 400


def may_take_back(text: str) -> bool:
    """Whether it has a word of change, and neither wishes nor asks."""
    said = _said(text)
    cued = _ENDS.search(said) or _TURNS.search(said)
    return bool(cued) and not changes.is_tentative(text) and not said.endswith("?")


def takes_back(new: str, old: str) -> bool:
    """Of two texts whose cosine is at least `LEAST_COSINE`, without their speakers' names."""
    later, earlier = _said(new), _said(old)
    if _differ_in_figure(later, earlier):
        return True
    if not may_take_back(new) or _ADDS.search(later):
        return False
    words, before = set(terms.substance(later)), set(terms.substance(earlier))
    if words.isdisjoint(before) or name_others(new, old):
        return False
    if changes.is_about_another(new, old, parallel=True):
        return False
    if _ENDS.search(later):
        return not _ENDS.search(earlier)
    if words & before <= set(terms.keywords(" ".join(_NAME.findall(f"{new} {old}")))):
        return False  # much is new of one person, and takes nothing back
    return denies(later) != denies(earlier) or not (denies(later) or words >= before)


def denies(text: str) -> bool:
    return _DENIES.search(_said(text)) is not None


def _differ_in_figure(one: str, other: str) -> bool:
    """And in nothing else."""
    mine, theirs = _FIGURE.findall(one), _FIGURE.findall(other)
    if not mine or not theirs or [own.isalpha() for own in mine] != [t.isalpha() for t in theirs]:
        return False
    return mine != theirs and _FIGURE.sub("", one) == _FIGURE.sub("", other)


def _said(text: str) -> str:
    return text[:_READ_CHARACTERS].lower().strip().rstrip(".!")
