"""Model-written sentences that announce a change, and others that do not."""

CHANGES = """
Keys to the new flat are in my pocket and the old place is handed back.
As of Monday the stand-up is at ten.
From next month the gym wants forty a month.
We ripped out the last of the Redis calls; sessions live in the database from here on.
Handed in my notice, and I start at the council in a fortnight.
The surgery put me on a higher dose after the blood test.
Goodbye to the hatchback. Picked up the estate this morning.
Turns out I had it wrong: the leak comes from the shower, not the roof.
Nadia has taken over the account since Paul's departure.
The wedding has been pushed to the spring.
Finally cut the cord with the old provider, the fibre went live today.
She has given up ballet and is all about judo these days.
The supplier put prices up, so a sack is twenty-two from this week.
First day in the Bristol office done.
We broke up last weekend and he has moved his things out.
The board voted to drop the loyalty scheme.
Cutover went smoothly and the legacy cluster is switched off.
Scrap what I said about Friday, the venue can only do Sunday.
I've gone vegetarian, three weeks and counting.
My coach has emigrated, so Dario is writing my plans.
The limit was lifted to five hundred requests a minute.
Back on the early shift after all.
The physio has signed me off and I can run again.
We no longer open on Mondays.
Sold the piano. There's a desk where it stood.
The deadline slipped by two weeks.
New phone, new number, the old one is dead.
They promoted me! Head of the department from the first.
Rent review came through and it's another sixty a month.
Ownership of the billing service passed to the platform team.
The client changed their mind and wants the blue design.
Our landlord sold up; the cheques go to an agency from now on.
Last shift at the bar tonight. Teaching starts next week.
The old laptop died, so I'm typing this on a ThinkPad.
Deploys don't go through Jenkins any more.
The contract was renegotiated down to eighteen months.
I've come off the tablets, doctor's orders.
He's outgrown the cot and sleeps in a proper bed.
Choir has moved from the church hall to the library.
Swapped the morning coffee for green tea and I don't miss it.
Headcount is down to twelve after the reorganisation.
The race is cancelled, so I've entered the one in October.
We settled into the bigger unit across the road over the weekend.
Correction: the invoice goes to finance, not to procurement.
The timeout is thirty seconds as of this release.
Jo moved out and her cousin has the room.
The trial ended and they signed up for the top tier.
Passed my test! No more buses.
Took two minutes off my best time this morning.
Retired the spreadsheet; bookings come in through the app.
The school has a different head since Easter.
Management has ended home working, we're all in four days a week.
The flight was rebooked for the evening.
Closed my account there and took everything to the building society.
That plan fell through. We're going to Crete.
The password policy got stricter: sixteen characters minimum.
After ten years with the same barber I've defected to the place by the station.
The warehouse has relocated to Doncaster.
Response time came down to 120 ms after the caching work.
The budget has been revised to nine thousand.
It took all weekend, but every photo is on the home server and the subscription is ended.
Marco's visa ran out, so Aylin does the baking.
They knocked the fee down when I threatened to leave.
The vet has her on a kidney diet from today.
Our meeting room is being turned into storage; we're upstairs going forward.
Rolled back to the previous version until the bug is fixed.
Graduated on Saturday, so that's student life over.
The committee elected Bea as treasurer in place of Colin.
Delivery comes twice a week since the route was redrawn.
I never thought I'd say it, but I've come round to dark mode.
""".strip().splitlines()

PLAIN = """
I live in a small flat above the chemist.
The stand-up is at half past nine every day.
Gym membership costs thirty a month.
Sessions are stored in Redis.
I work in the accounts office of a haulage firm.
I take one tablet each morning with breakfast.
The hatchback needs petrol and a wash.
There is a damp patch on the kitchen ceiling.
Paul looks after the account and prefers email.
The wedding is on the ninth of November.
Our broadband is with the phone company.
She has ballet on Saturday mornings.
A sack of flour is nineteen from the usual supplier.
Had a long day at the office, nothing much to report.
My boyfriend is cooking tonight.
The loyalty scheme gives a free drink for ten stamps.
The cluster has three nodes in one region.
Can you remind me to book the venue?
What should I make for dinner with leeks and rice?
My coach wants me to keep the easy runs slow.
The limit is one hundred requests a minute.
I'm on the late shift and the bus was packed.
My knee aches on the stairs.
We open at eight and close at four.
The piano could do with tuning.
The deadline is the end of March.
Sent a message to my sister about the weekend.
Our head of department likes short reports.
Rent goes out on the first of the month.
The billing service is written in Go.
The client asked for a copy of the drawings.
The landlord came round to look at the boiler.
Busy night at the bar, good tips.
Keep the laptop charger in the blue bag.
To deploy, push a tag and watch the pipeline.
The contract covers support and training.
I'm allergic to shellfish.
He slept through the night for once.
Choir was fun, we sang some Bruckner.
I like a strong coffee first thing.
The team has fifteen people in two offices.
I'd love to run a marathon one day.
Maybe we should look at a bigger unit sometime.
Invoices need a purchase order number.
If the request times out, retry it once.
Jo never does the washing-up.
They asked for a demo of the reporting feature.
Just this once I'll take a taxi.
Easy five miles along the canal, legs felt fine.
Bookings are kept in a shared spreadsheet.
The school play is next Thursday.
Working from home today because of the strike.
Here are three ways to pack for a short flight.
My brother banks with a credit union.
Thinking about Portugal for the holidays, nothing booked.
Never commit passwords to the repository.
Got a haircut and bought some stamps.
The warehouse is in Goole and ships on weekdays.
I'm trying to work out why the page is slow.
The budget is seven thousand for the year.
Looked through some photos from the trip.
Marco makes the best focaccia.
Thanks, that's really helpful.
The cat was sick on the rug.
The meeting room has a projector and eight chairs.
Fixed a typo in the error message.
Exams are in June and I'm revising every evening.
Colin is the treasurer and keeps the receipts.
The delivery was late and the milk was warm.
Noted. I'll remind you the day before.
""".strip().splitlines()
