"""Generated travel notes, in which only the context tells a person from a place or a month."""

import random

_PATTERNS = (
    "PERSON flew to PLACE TIME",
    "TIME PERSON met PERSON in PLACE",
    "the train from PLACE to PLACE leaves TIME",
    "PERSON wrote to PERSON from PLACE",
    "we may visit PLACE with PERSON TIME",
    "PLACE was quiet when PERSON arrived",
    "ask PERSON about the road to PLACE",
    "PERSON left PLACE TIME",
    "we saw PERSON TIME",
    "we saw PLACE TIME",
)
_SYLLABLES = ("ba", "co", "da", "fe", "gui", "la", "ma", "no", "pe", "ri", "sa", "to", "ve")
_EITHER = ("Florence", "Victoria", "Sofia", "Santiago", "Adelaide")
_MONTHS = ("April", "May", "June", "August")


def notes(count: int, seed: int) -> tuple[list[list[str]], list[list[str]]]:
    """Return sentences and their tags. Most names are made up, and so are new to a tagger."""
    chance = random.Random(seed)
    X, y = [], []
    for pattern in chance.choices(_PATTERNS, k=count):
        words, tags = [], []
        for slot in pattern.split():
            filled = chance.choice(_fillings(slot, chance)).split()
            words += filled
            tags += [f"B-{slot}", *[f"I-{slot}"] * (len(filled) - 1)] if slot.isupper() else ["O"]
        X.append(words)
        y.append(tags)
    return X, y


def _fillings(slot: str, chance: random.Random) -> list[str]:
    first, second = ("".join(chance.choices(_SYLLABLES, k=size)).title() for size in (2, 3))
    either, month = chance.choice(_EITHER), chance.choice(_MONTHS)
    return {
        "PERSON": [first, f"{first} {second}", f"Dr {second}", either, f"{month} {second}"],
        "PLACE": [second, f"Port {first}", f"{second} Bay", either],
        "TIME": [f"in {month}", f"on {chance.randint(1, 28)} {month}", "next week", "today"],
    }.get(slot, [slot])
