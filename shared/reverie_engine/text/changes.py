"""English wording that bears on whether a later text replaces an earlier one."""

import re


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})\b")


# Traits of a text, beside those in `terms`. They are stored, so a change needs a new FOLD_VERSION.
CHANGE, HEDGE, FIGURE, MANY = 16, 32, 64, 128
TRAITS = {
    # It says that something is different now.
    CHANGE: _any_of(
        r"""
        now nowadays currently new anymore longer instead henceforth onwards? actually correction
        wrong old former moved moves? moving switch\w* chang\w+ updated? upgrad\w+ downgrad\w+
        replac\w+ migrat\w+ renam\w+ reschedul\w+ postponed extended shortened raised reduced
        increased decreased dropped lowered bumped improved rose risen stopped quit quitting left
        started joined became promoted cancell?ed sold swapped gone relocat\w+ transferred retired
        revised adjusted pushed shifted ditched scrapped traded any\smore outgr[eo]wn? g[ia]ven?\sup
        no\sneed\sto these\sdays
        """
    ),
    # It wishes, supposes, makes an exception or adds.
    HEDGE: _any_of(
        r"""
        wish\w* would i['’]d might maybe perhaps hop(?:e|es|ing) thinking considering someday
        dream\w* wants? temporar\w+ tonight exception one-off also another
        """
    ),
    FIGURE: re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|\w{3,6}days?)\b"),
    # It says one of many things that can be true together.
    MANY: _any_of(
        r"""
        allerg\w+ intoleran\w+ likes liked loves? enjoys? hates? dislikes? speaks? knows? owns?
        collects? afraid interested hobb\w+ friends? visited met watched ate had went
        """
    ),
}

_PRESENT = _any_of("now current currently today nowadays latest still anymore presently")
_PAST = _any_of(
    r"""
    before used?\sto previous\w* original\w* former\w* earlier first initially old ago did was were
    had ever
    """
)
_MANY = re.compile(r"\b(?:what|which) \w+[^\Wsu]s (?:do|does|are|has|have|can)\b")
_TENTATIVE = _any_of(
    r"""
    wish\w* might may\s(?:move|switch|change) maybe perhaps hop(?:e|es|ing)\sto someday considering
    thinking\s(?:of|about) would\s(?:like|love) wants?\sto temporarily this\sonce one-off
    (?:just|only)\s(?:for\s)?(?:today|tonight|tomorrow|this\sweek)
    """
)
_RELATION = (
    r"(?:sister|brother|m[ou]m|mother|dad|father|parent|son|daughter|wife|husband|partner|friend"
    r"|colleague|neighbou?r|cousin|aunt|uncle|boss|manager|flatmate|roommate|grand\w+)s?"
)
_VERB = r"(?:is|has|lives|works|drives|uses|prefers|moved|goes|takes|pays|now|just)"
_SUBJECT = re.compile(
    rf"(?:\w+: )?(?:(?:My|Our) (?:\w+ )?({_RELATION})"
    rf"|([A-Z]\w+)(?: ([A-Z]\w+))?(?:['’]s| {_VERB}))\b"
)
_NOT_NAMES = frozenset({"it", "that", "this", "there", "he", "she", "we", "they", "what", "here"})


def asks_present(query: str) -> bool:
    return _PRESENT.search(query.lower()) is not None


def asks_past(query: str) -> bool:
    return _PAST.search(query.lower()) is not None


def asks_for_many(query: str) -> bool:
    return _MANY.search(query.lower()) is not None


def is_tentative(text: str) -> bool:
    """Whether its first sentence wishes, supposes or makes an exception."""
    return _TENTATIVE.search(re.split(r"[.!?] ", text[:200].lower())[0]) is not None


def is_about_another(text: str, known: str, *, parallel: bool) -> bool:
    """Whether the text opens with someone whom the known text does not mention.

    A capital may only begin the sentence, so a name counts just in texts that are `parallel`.
    """
    subject = _SUBJECT.match(text)
    if not subject or not (parallel or subject[1]):
        return False
    names = {name.lower() for name in subject.groups() if name} - _NOT_NAMES
    return not names <= set(re.findall(r"\w+", known.lower()))
