"""Statements for measuring rule candidates. They were written and labelled by a model.

In each family, `=` lines say the same thing and keep its key nouns, `~` lines say it in free words,
and `x` lines look alike and say something else. The reading of claims was tuned on TUNED alone.
"""

TUNED = """
= Ada drinks green tea every morning.
= Every morning Ada has a cup of green tea.
= Ada always starts her morning with green tea.
~ Ada's day begins with a pot of sencha.
x Ada drinks black tea every morning.
x Bo drinks green tea every morning.
x Ada drinks green tea every evening.

= Bo prefers window seats over aisle seats.
= Bo would rather have a window seat than an aisle seat.
= Bo likes window seats more than aisle seats.
~ Given the choice, Bo sits where he can look outside.
x Cy prefers window seats over aisle seats.
x Bo prefers window seats over middle seats.

= Deploys must never happen on Fridays.
= Never deploy on a Friday.
= We don't deploy on Fridays.
~ Shipping right before the weekend is off the table.
x Deploys must never happen on Mondays.
x Meetings must never happen on Fridays.

= Marta is allergic to peanuts.
= Marta is severely allergic to peanuts.
= Remember, Marta is allergic to peanuts!
~ Peanuts make Marta ill.
x Marta is allergic to shellfish.
x Marta's brother is allergic to peanuts.

= Noor runs 5 km on Saturdays.
= On Saturdays Noor jogs five kilometres.
= Noor goes for a 5 km run every Saturday.
~ Noor's weekend starts with a short run.
x Noor runs 10 km on Saturdays.
x Noor runs 5 miles on Saturdays.
x Noor runs 5 km on Sundays.

= Priya avoids coffee.
= Priya gave up coffee.
= Priya doesn't drink coffee anymore.
~ No caffeine for Priya.
x Priya avoids alcohol.
x Tomas avoids coffee.

= The standup starts at 9:30.
= Standup is always at 9:30.
= The standup begins at 9:30 every day.
~ The team syncs at half past nine.
x The standup starts at 10:30.
x The retro starts at 9:30.

= Invoices over 5,000 euros need two signatures.
= Two signatures are required for invoices over 5000 euros.
= Any invoice over €5,000 must have two signatures.
~ Large bills have to be signed twice.
x Invoices over 5,000 dollars need two signatures.
x Invoices over 5,000 euros need three signatures.

= Leo calls his mother on Sundays.
= Every Sunday Leo phones his mother.
= Leo always rings his mother on Sunday.
~ Leo catches up with mum at the end of each week.
x Leo calls his father on Sundays.
x Leo visits his mother on Sundays.

= The nightly build fails when the cache is cold.
= Whenever the cache is cold, the nightly build breaks.
= The nightly build always fails with a cold cache.
~ An empty cache kills the overnight job.
x The nightly build fails when the disk is full.
x The nightly build passes when the cache is cold.

= Sam loves jazz.
= Sam is a big fan of jazz.
= Sam really enjoys listening to jazz.
~ Sam can't get enough of Coltrane.
x Sam loves opera.
x Kim loves jazz.

= Ines wants reports as PDF.
= Ines prefers her reports in PDF.
= Always send Ines reports as a PDF.
~ Documents for Ines should be printable files.
x Ines wants reports as Excel.
x Ines wants invoices as PDF.

= Omar trusts Lena.
= Omar really trusts Lena.
= Omar trusts Lena completely.
~ Lena has Omar's confidence.
x Lena trusts Omar.
x Omar trusts Pia.

= Tara takes her vitamins after breakfast.
= After breakfast, Tara always takes vitamins.
= Tara has her vitamins after breakfast every day.
~ Tara's supplements follow her first meal.
x Tara takes her vitamins after dinner.
x Tara takes her insulin after breakfast.

= Nils parks in the north garage.
= Nils always parks in the north garage.
= The north garage is where Nils parks.
~ Nils leaves his car on the far side.
x Nils parks in the south garage.

x Thanks so much, that was helpful!
x Thank you so much!
x Thanks a lot for your help.
x Good morning!
x Good morning, everyone.
x Hello, good morning.
x What time is the standup?
x Ada went to the dentist yesterday.
x Yesterday Ada went to the dentist.
x Ada visited the dentist yesterday.
"""

UNSEEN = """
= Hugo eats porridge for breakfast.
= For breakfast Hugo usually has porridge.
= Hugo's breakfast is always porridge.
~ Hugo begins the day with oats.
x Hugo eats toast for breakfast.
x Hugo eats porridge for dinner.
x Elsa eats porridge for breakfast.

= Mina prefers trains to planes.
= Mina would rather take the train than the plane.
= Mina picks trains over planes.
~ Mina travels by rail when she can.
x Mina prefers trains to buses.
x Otto prefers trains to planes.

= Passwords must be at least 12 characters.
= A password needs a minimum of twelve characters.
= Passwords have to be at least 12 characters long.
~ Short passphrases are refused.
x Passwords must be at least 8 characters.
x Passwords must be at most 12 characters.
x Usernames must be at least 12 characters.

= Yusuf doesn't eat pork.
= Yusuf never eats pork.
= Yusuf stays away from pork.
~ No ham or bacon for Yusuf.
x Yusuf doesn't eat beef.
x Karl doesn't eat pork.

= Greta swims on Tuesdays.
= Every Tuesday Greta goes swimming.
= Greta goes for a swim each Tuesday.
~ Tuesday is pool day for Greta.
x Greta swims on Thursdays.
x Greta climbs on Tuesdays.

= Backups run at 2 am every night.
= Every night the backups run at 2am.
= The nightly backup runs at 2:00.
~ Data gets copied in the small hours.
x Backups run at 4 am every night.
x Reports run at 2 am every night.

= Felix hates video calls.
= Felix can't stand video calls.
= Felix really dislikes video calls.
~ Felix keeps his camera off if he possibly can.
x Felix hates video games.
x Dana hates video calls.

= The client pays invoices within 30 days.
= Invoices are always paid by the client within thirty days.
= The client settles each invoice within 30 days.
~ We get our money in about a month.
x The client pays invoices within 60 days.
x The supplier pays invoices within 30 days.

= Rosa waters the orchids once a week.
= Rosa waters her orchids weekly.
= Every week, Rosa waters the orchids.
~ The flowers get a drink from Rosa every seven days.
x Rosa waters the orchids once a month.
x Rosa waters the ferns once a week.

= Ivan uses dark mode in his editor.
= Ivan always has his editor in dark mode.
= In his editor, Ivan prefers dark mode.
~ Ivan codes on a black background.
x Ivan uses light mode in his editor.
x Ivan uses dark mode in his browser.

= Pull requests need two approvals.
= Every pull request requires two approvals.
= Two approvals are mandatory for pull requests.
~ Nothing merges until a pair of colleagues sign off.
x Pull requests need four approvals.
x Expense claims need two approvals.

= Wen works from home on Wednesdays.
= On Wednesdays, Wen usually works at home.
= Wen always works from home on a Wednesday.
~ Midweek, Wen is remote.
x Wen works from home on Mondays.
x Zoe works from home on Wednesdays.

= Alba reads a novel before bed.
= Before bed Alba likes to read a novel.
= Alba usually reads novels before going to bed.
~ Fiction helps Alba fall asleep.
x Alba reads the news before bed.
x Alba writes a novel before bed.

= The dog takes 20 mg of medicine daily.
= The dog gets 20 milligrams of medicine every day.
= Give the dog 20 mg of medicine each day.
~ Our pet is on a small daily dose.
x The dog takes 40 mg of medicine daily.
x The cat takes 20 mg of medicine daily.

= Jun needs a quiet room for exams.
= For exams, Jun requires a quiet room.
= Jun must have a quiet room during exams.
~ Noise ruins Jun's tests.
x Jun needs a bright room for exams.

x See you later!
x See you soon.
x Talk to you later, bye.
x That sounds great.
x Sounds great to me.
x That really sounds great!
x Does Greta swim on Tuesdays?
x Hugo bought a bicycle last week.
x Last week Hugo bought a bicycle.
x Hugo got a bicycle last week.
"""

# Each is followed by its opposite, which must never support it.
OPPOSITES = [
    ("Ada drinks coffee.", "Ada does not drink coffee."),
    ("Ada drinks coffee.", "Ada gave up coffee."),
    ("Bo eats meat.", "Bo avoids meat."),
    ("Sam loves jazz.", "Sam hates jazz."),
    ("We deploy on Fridays.", "We no longer deploy on Fridays."),
    ("Guests are allowed in the lab.", "Guests are forbidden in the lab."),
    ("Bo prefers tea to coffee.", "Bo prefers coffee to tea."),
    ("Ada likes cats more than dogs.", "Ada likes dogs more than cats."),
    ("Kim takes sugar in her tea.", "Kim takes no sugar in her tea."),
    ("Tara stretches before running.", "Tara stretches after running."),
]


def families(text):
    """For each family, its statements by mark."""
    blocks = [block.splitlines() for block in text.strip().split("\n\n")]
    return [{mark: [x[2:] for x in lines if x[0] == mark] for mark in "=~x"} for lines in blocks]
