"""The English words that frame a statement without being what it is about."""

import re

from reverie_engine.text.terms import keywords


def _stems(words: str) -> frozenset[str]:
    return frozenset(stem for word in words.split() for stem in keywords(word))


# Each is replaced before a sentence is split into words, in this order.
IDIOMS = [
    (re.compile(rf"\b(?:{pattern})\b"), meaning)
    for pattern, meaning in (
        (r"without (?:fail|exception)|no matter what|as a rule|of course|in general", "always"),
        (r"first thing|all the time|these days|at all|as usual|make sure|makes sure", "usually"),
        (r"(?:can ?not|can't|couldn't) (?:stand|bear|abide|tolerate)", "never likes"),
        (r"(?:does|do)(?: not|n't) mind", "accepts"),
        (
            r"(?:gave|gives?|given|giving) up|(?:cuts?|cutting) out|(?:went|gone|sworn|swore) off",
            "never",
        ),
        (r"(?:stays?|keeps?|steers?) (?:away|clear|off)(?: from| of)?|no longer|used to", "never"),
        (r"(?:is|are|am) (?:out|off limits)$", "never"),
        (r"rather than|instead of|as opposed to|in preference to", "than"),
        (r"would rather|'d rather|better than|more than(?! \d)", "prefers than"),
        (r"at most|no more than|not more than|up to(?= \d)|a maximum of", "maximum"),
        (r"at least|no (?:less|fewer) than|a minimum of", "minimum"),
        (r"no later than", "by"),
        (r"works? out", "exercises"),
        (r"logs? in|signs? in", "login"),
        (r"(?:takes?|took) place", "happens"),
        (r"(?:every|each) (?:other|second)", "alternate"),
        (r"(?:every|each) (?:single )?day|a day|per day|everyday", "daily"),
        (r"(?:every|each|once a|a|per) week", "weekly"),
        (r"(?:every|each|once a|a|per) month", "monthly"),
        (r"(?:every|each|once a|a|per) year|annually", "yearly"),
        (r"nightly", "night"),
        (r"(?:starts?|begins?|ends?) (?:\w+ )?day with", "has"),
        (r"go-to|big fan|huge fan", "favourite"),
        (r"o'clock", ""),
    )
]
NEGATIONS = frozenset(
    """
    not no never none nobody nothing neither nor without cannot hardly rarely seldom
    avoid avoids avoiding avoided hate hates hated dislike dislikes disliked detest detests loathe
    loathes despise despises refuse refuses refused quit quits stopped stops skip skips miss misses
    forbidden forbids prohibited prohibits banned bans disallowed declines shuns unable
    """.split()  # noqa: SIM905
)
# These say that something is a preference, a habit, a constraint or a regularity.
CUES = _stems(
    """
    always usually normally typically generally regularly routinely habitually often consistently
    reliably invariably constantly tends tend habit routine rule policy whenever
    like love enjoy prefer preference adore favourite favorite fond fan keen choose choice pick opt
    want insist need require required mandatory allowed permitted expects
    """
)
# Verbs that any statement may use in place of a more exact one.
LIGHT = CUES | _stems(
    """
    get got go goes went take taken make made use keep kept give put come happen occur hold held
    start begin stick remain stay try ask request order schedule set find found head spend
    """
)
# Words that can be added to a statement without changing it.
PADDING = _stems(
    """
    really truly actually definitely certainly absolutely simply still even ever anymore quite much
    pretty lot lots bit thing things stuff kind sort way time times cup mug glass bowl piece
    please note reminder remember apparently anyway sharp exactly around new big huge every single
    one something anything everything someone everyone done well best said says mentioned told
    strongly deeply severely completely entirely strictly regular
    """
)
# Verbs on one line can stand for each other. Verbs on different lines cannot.
_VERBS = """
    eat drink sip consume snack
    run jog
    walk stroll
    cycle bike ride
    drive
    swim
    fly travel commute
    call phone ring
    write written draft
    read
    play practise practice rehearse
    watch see view
    listen hear
    buy purchase shop
    sell
    pay paid settle
    send sent submit deliver ship
    deploy release
    fail break crash
    pass succeed
    review check inspect verify
    approve
    meet visit attend
    work
    live reside
    sleep
    wake rise
    cook prepare bake
    clean tidy wash
    teach
    learn study
    wear
    sit
    feed fed
    water
    open
    close shut lock
    arrive
    leave depart
    store save
    delete remove wipe
    speak talk chat
    bring carry pack
    book reserve
    trust
    exercise train
"""
VERB_CLASS = {
    stem: line.split()[0] for line in _VERBS.strip().splitlines() for stem in _stems(line)
}
# These verbs are the point of their sentence, as in "Ada swims on Fridays", so they are topics too.
ACTIVITIES = frozenset(
    {"run", "walk", "cycle", "drive", "swim", "fail", "pass", "sleep", "wake", "exercise", "sell"}
    | {"deploy", "teach", "learn", "open", "close", "arrive", "leave", "delete", "approve", "call"}
    | {"review", "clean", "cook", "water", "work", "trust"}
)
NUMBERS = {
    word: str(value)
    for value, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
    )
    if value != 1  # "one" is as often a pronoun
} | {"twice": "2", "fifteen": "15", "twenty": "20", "thirty": "30", "noon": "12", "midday": "12"}
UNITS = {
    short: full
    for full, shorts in {
        "km": "kilometres kilometers kilometre kilometer kms",
        "kg": "kilograms kilogram kilos kilo",
        "mg": "milligrams milligram",
        "minute": "min mins minutes",
        "hour": "h hr hrs hours",
        "second": "sec secs seconds",
        "mile": "miles mi",
        "euro": "euros eur €",
        "dollar": "dollars usd $",
        "pound": "pounds £",
        "percent": "%",
    }.items()
    for short in (full, *shorts.split())
}
# Words that make a statement about a certain time or amount. None may be missing from a match.
EXACT = _stems(
    """
    monday tuesday wednesday thursday friday saturday sunday weekday weekend morning afternoon
    evening night alternate weekly monthly yearly maximum minimum less fewer
    """
)
PAST = frozenset(
    """
    was were had did went got took made saw came said told bought ate drank met ran left felt found
    gave won lost began wrote thought brought paid sent spent flew drove broke fell
    """.split()  # noqa: SIM905
)
ONE_OFF = frozenset(
    {"yesterday", "today", "tonight", "tomorrow", "ago", "last", "gonna", "recently"}
)
# A sentence that starts so is about the talk itself, or about something outside it.
POINTING = frozenset(
    """
    that this it these those there here what how you your he she they let lets keep take good
    glad hope thanks thank congrats congratulations sounds looks see talk such so same
    """.split()  # noqa: SIM905
)
