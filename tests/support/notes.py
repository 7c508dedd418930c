"""Notes and chats written for these tests, with model-labelled questions."""

from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings

# Each note, and a question that it answers in mostly other words.
NOTES = [
    ("Marta is allergic to peanuts and carries an adrenaline pen.", "Who has a food allergy?"),
    ("The boiler was serviced in October; the engineer replaced a valve.", "heating maintenance"),
    ("Our flight to Osaka leaves from terminal 2 at dawn.", "When do we travel to Japan?"),
    ("Ben prefers tabs to spaces and dislikes long functions.", "Ben's coding style"),
    ("The spare key is under the third flowerpot.", "How do I get in if locked out?"),
    ("Grandma's stew needs paprika, two onions and three hours.", "family recipe"),
    ("The landlord raised the rent to 1,150 euros a month.", "What does the flat cost?"),
    ("Physiotherapy for the left knee is every other Thursday.", "leg injury treatment"),
    ("The staging database is wiped each Sunday night.", "Why did my test data vanish?"),
    ("Noor is learning the cello and practises scales before work.", "Who plays an instrument?"),
    ("The cat refuses fish but will eat chicken.", "What should I feed the pet?"),
    ("Invoices above 5,000 need a second signature from finance.", "approval for large payments"),
    ("The tomatoes got blight, so next year we plant them under glass.", "garden disease"),
    ("Leo's passport runs out in March and renewal takes six weeks.", "expiring travel documents"),
    ("The car pulls to the left when braking hard.", "vehicle problem"),
    ("Priya stopped drinking coffee because it ruined her sleep.", "Who gave up caffeine?"),
    ("The book club chose a novel about lighthouse keepers.", "What are we reading?"),
    ("Backups go to the blue drive and are encrypted.", "Where are copies of my files kept?"),
    ("Sam finished the marathon in four hours and ten minutes.", "running race result"),
    ("The wedding is in a vineyard and the dress code is linen.", "What to wear to the ceremony?"),
    ("The dentist found a cracked molar and wants to fit a crown.", "tooth trouble"),
    ("Wi-Fi drops in the attic unless the repeater is on.", "bad internet upstairs"),
    ("Tomas votes by post because he works offshore.", "How does Tomas take part in elections?"),
    ("The school closes at noon on the last day of term.", "When to pick up the kids early?"),
]

# A chat with short turns, in which an answer often makes sense only after its question.
CHAT = [
    ("kim", "heyy"),
    ("raj", "hi! long time"),
    ("kim", "did u ever pick a name for the puppy?"),
    ("raj", "yeah we went with Biscuit"),
    ("kim", "lol cute"),
    ("raj", "hows the new job"),
    ("kim", "ok i guess"),
    ("kim", "im a night nurse now so im always tired"),
    ("raj", "oof"),
    ("raj", "where r u going on holiday?"),
    ("kim", "Madeira!! with my sister"),
    ("raj", "nice"),
    ("kim", "what did u end up buying for ur mum's birthday?"),
    ("raj", "a telescope haha"),
    ("kim", "no way"),
    ("raj", "i broke my wrist last week btw"),
    ("kim", "omg how?"),
    ("raj", "fell off the climbing wall"),
    ("kim", "ouch. get well"),
    ("raj", "thx"),
]
CHAT_QUESTIONS = [
    ("What is Raj's puppy called?", 3),
    ("What is Kim's profession?", 7),
    ("Where is Kim going on holiday?", 10),
    ("What birthday present did Raj buy his mum?", 13),
    ("When did Raj break his wrist?", 15),
    ("How did Raj break his wrist?", 17),
]


def model():
    """The default embedding model."""
    return load_model(ModelSettings())
