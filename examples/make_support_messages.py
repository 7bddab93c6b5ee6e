"""Writes support_messages.csv, the demo's data.

Every sentence is model-written, and no message comes from a real customer. A message is escalated
if it holds one of five causes; 4% of the labels are then flipped, as noise.
"""

import csv
import random
from pathlib import Path

CAUSES = {
    "charged_twice": [
        "You charged my card twice.",
        "The same payment appears two times on my statement.",
        "I was billed twice for one order.",
        "My bank shows a duplicate charge from you.",
        "You took the money again after I had already paid.",
        "There are two identical charges on my account.",
        "I seem to have been charged double.",
        "One purchase, yet my card was debited twice.",
        "A second payment went out for the same basket.",
        "Why have I been charged two times?",
        "The invoice was paid once and then billed again.",
        "I see a double charge on my credit card.",
    ],
    "arrived_damaged": [
        "The lamp arrived broken.",
        "The mirror was cracked when I opened the box.",
        "Two of the plates came smashed.",
        "The table was delivered with a snapped leg.",
        "My kettle turned up badly dented.",
        "The vase arrived in pieces.",
        "The parcel was crushed and the clock inside is damaged.",
        "The rug came with a long tear in it.",
        "I unpacked the frame and its glass was shattered.",
        "The shelf arrived damaged at one corner.",
        "The teapot came with a broken handle.",
        "The chair was already cracked on delivery.",
    ],
    "threatens_to_leave": [
        "I am going to cancel my membership.",
        "Next time I will buy from your competitor.",
        "I am about to close my account for good.",
        "Fix this or I will cancel my subscription.",
        "I am ready to take my business elsewhere.",
        "You are about to lose me as a customer.",
        "I plan to switch to another shop.",
        "I will never order from you again.",
        "Unless things improve, I am cancelling.",
        "I am thinking of leaving for a rival store.",
        "This is the last time I shop with you.",
        "I intend to cancel my account this month.",
    ],
    "no_reply_before": [
        "I have emailed three times and nobody has replied.",
        "My last two messages went unanswered.",
        "Nobody has answered the ticket I opened last week.",
        "I called twice and no one rang me back.",
        "This is my fourth message, with no response so far.",
        "I am still waiting for a reply to my earlier email.",
        "Your team has ignored my previous messages.",
        "I wrote on Monday and have heard nothing.",
        "I have had no reply since I first contacted you.",
        "You promised to call back and never did.",
        "I keep writing and get no answer.",
        "No one has responded to my first complaint.",
    ],
    "locked_out": [
        "I cannot log in to my account.",
        "My password no longer works.",
        "The site has locked me out.",
        "Every attempt to sign in fails.",
        "The password reset link does nothing, so I cannot get in.",
        "I am locked out of my account.",
        "The app rejects my login each time.",
        "I have lost access to my account.",
        "The login page says my account is blocked.",
        "It will not accept my password any more.",
        "I am unable to sign in on any device.",
        "My login code never works, so I cannot reach my orders.",
    ],
}
NO_CAUSE = [
    "Do you sell gift cards?",
    "What time does the shop open on Sundays?",
    "Does the blue sofa come in grey?",
    "I would like to update my delivery address.",
    "Can I pay by bank transfer?",
    "Please send me a copy of my receipt.",
    "Is the oak desk back in stock?",
    "How do I wash the linen curtains?",
    "Do you deliver to the islands?",
    "Could you add me to the newsletter?",
    "The lamp arrived this morning.",
    "I paid with my credit card.",
    "I opened my account last spring.",
    "Thanks for replying to my email.",
    "I am furnishing a new flat.",
    "The order was a present for my sister.",
    "I found you through a friend.",
    "My order number is on the invoice.",
    "I usually shop through the app.",
    "What are the measurements of the tall bookcase?",
    "The colour is a little darker than in the photo.",
    "I do not much like the new logo.",
    "The box was bigger than it needed to be.",
    "Is there a discount for students?",
    "Can I collect an order in person?",
    "I ordered a set of plates last week.",
    "When does the winter sale start?",
    "Are the candles scented?",
    "I am moving house next month.",
    "Do you offer an assembly service?",
    "How long is the warranty on mattresses?",
    "Your catalogue came in the post today.",
    "I wish you had more green fabrics.",
    "Could the courier leave parcels with a neighbour?",
    "I have been a member for two years.",
    "Where is your wood sourced from?",
]
GREETINGS = ["", "", "", "Hello.", "Hi there.", "Good morning."]


def make_messages(count=400, seed=0):
    chance = random.Random(seed)
    rows = {}
    while len(rows) < count:
        causes = chance.sample(list(CAUSES), chance.choices([0, 1, 2], [50, 45, 5])[0])
        sentences = [chance.choice(CAUSES[cause]) for cause in causes]
        sentences += chance.sample(NO_CAUSE, 2 - len(causes))
        chance.shuffle(sentences)
        escalated = bool(causes) != (chance.random() < 0.04)
        text = " ".join([chance.choice(GREETINGS), *sentences]).strip()
        rows[frozenset(sentences)] = (
            text,
            "escalated" if escalated else "routine",
            " ".join(sorted(causes)),
            "model-written",
        )
    return list(rows.values())


if __name__ == "__main__":
    with Path(__file__).with_name("support_messages.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([("text", "label", "causes", "origin"), *make_messages()])
