"""From each source's files to its training and test rows. A recipe has its set's name."""

import io
import json
import re
import zipfile
from collections.abc import Callable

import pandas as pd

from featopt.bench.sets.catalogue import PublicSet
from featopt.bench.sets.download import Files
from featopt.bench.sets.tables import (
    Parts,
    evened,
    latest_of_each,
    parts_of,
    planted,
    scrubbed,
    shuffled,
    tagged,
)

RECIPES: dict[str, Callable[[Files, PublicSet], Parts]] = {}

# Many rows of the fallacies' source define a fallacy, or quiz a pupil on one.
_QUIZ_WORDS = (r"fallac", r"example of", r"referred to as", r"\btechnique", r"_{3}")
_QUIZ_PEOPLE = r"\b(?:a|the) (?:arguer|author|speaker|writer)\b"
_QUIZ_OPENINGS = (
    *("assuming", "attacking", "claiming", "presenting", "using", "when"),
    *(f"this {verb}" for verb in ("happens", "is", "occurs")),
    *(f"an? {noun}" for noun in ("appeal", "argument", "attempt", "statement")),
)
# The tweets' source had these words replaced by the names of its reasons.
_MANGLED = {
    "cancel": "Cancelled Flight",
    "late": "Late Flight",
    "booking": "Flight Booking Problems",
}


def _recipe(build: Callable[[Files, PublicSet], Parts]) -> Callable[[Files, PublicSet], Parts]:
    return RECIPES.setdefault(build.__name__, build)


def _stream(files: Files, member: str | None = None) -> io.BytesIO:
    """A source's one file or, if that is a zip, a member of it."""
    (content,) = files.values()
    return io.BytesIO(zipfile.ZipFile(io.BytesIO(content)).read(member) if member else content)


def _exact_repeats_dropped(table: pd.DataFrame) -> Parts:
    distinct = latest_of_each(table.assign(text=table.text.str.strip()), "text")
    return parts_of(distinct, n_train=3000, n_test=600)


@_recipe
def restaurants(files: Files, about: PublicSet) -> Parts:
    """The source has several edits of each review. That with the most aspects judged is kept."""
    names = (f"CEBaB-v1.1/{part}.json" for part in ("train_inclusive", "dev", "test"))
    edits = shuffled(pd.DataFrame([x for name in names for x in json.load(_stream(files, name))]))
    for name, (tag,) in about.tags.items():
        aspect, verdict = tag.split()
        votes = edits[f"{aspect}_aspect_majority"]
        is_judged = votes.isin(["Negative", "Positive", "unknown"])
        edits[name] = (votes == verdict).astype("Int64").where(is_judged)
    edits["n_judged"] = edits[list(about.attributes)].count(axis=1)
    rated = edits[edits.review_majority.str.isdigit()].sort_values("n_judged", kind="stable")
    kept = latest_of_each(rated, "original_id")
    return _exact_repeats_dropped(kept.assign(text=kept.description, label=kept.review_majority))


@_recipe
def phones_vi(files: Files, about: PublicSet) -> Parts:
    reviews = pd.read_csv(_stream(files, "Train.csv"))
    tags = [set(re.findall(r"{(.*?)}", each)) for each in reviews.label]
    return parts_of(scrubbed(tagged(about, reviews.comment, tags, label=reviews.n_star)))


@_recipe
def stress(files: Files, about: PublicSet) -> Parts:
    """A message has its top stressor, and any that two in five of its readers chose."""
    messages = pd.read_excel(_stream(files, "SAD_v1.xlsx"))
    messages = messages[messages.is_stressor == 1]
    votes = messages[[tag for (tag,) in about.tags.values()]] >= 0.4
    tags = [{x, *votes.columns[y]} for x, y in zip(messages.top_label, votes.values, strict=True)]
    severity = [round(each, 1) for each in messages.avg_severity.tolist()]
    return parts_of(scrubbed(tagged(about, messages.sentence, tags, label=severity)))


@_recipe
def disaster(files: Files, about: PublicSet) -> Parts:
    """Every request, and 1,200 other messages. A row with over four boxes ticked is left out."""
    messages = pd.concat(pd.read_csv(io.BytesIO(files[path])) for path in about.source.files)
    marks = (messages[list(about.attributes)] == 1).astype(int)
    labels = messages.request.map({0: "other", 1: "request"})
    table = marks.assign(text=messages.message, label=labels)
    table = scrubbed(table[(messages.related == 1) & (marks.sum(axis=1) <= 4)].reset_index())
    is_request = table.label == "request"
    kept = pd.concat([table[is_request], table[~is_request].head(1200)], ignore_index=True)
    return parts_of(scrubbed(kept))


def _tweets(files: Files, about: PublicSet) -> pd.DataFrame:
    """Those whose annotators agreed well, on the reason or on there being no complaint."""
    tweets = pd.read_csv(_stream(files))
    is_negative = tweets.airline_sentiment == "negative"
    is_surely_calm = ~is_negative & (tweets.airline_sentiment_confidence == 1)
    for word, reason in _MANGLED.items():
        tweets["text"] = tweets.text.str.replace(reason, word)
    table = tagged(
        about,
        tweets.text,
        ({each} for each in tweets.negativereason),
        label=is_negative.map({True: "negative", False: "not negative"}),
        has_reason=tweets.negativereason.notna(),
    )
    return table[is_surely_calm | (tweets.negativereason_confidence > 0.6)]


@_recipe
def complaints(files: Files, about: PublicSet) -> Parts:
    return parts_of(scrubbed(_tweets(files, about)))


@_recipe
def airline(files: Files, about: PublicSet) -> Parts:
    """Without the complaints whose reason is none of the attributes."""
    table = _tweets(files, about)
    table = scrubbed(table[table[list(about.attributes)].any(axis=1) | ~table.has_reason])
    return parts_of(planted(scrubbed(evened(table, about, each=300, plain=900)), about))


@_recipe
def emotions(files: Files, about: PublicSet) -> Parts:
    names, lines = (files[path].decode() for path in about.source.files)
    name_of = {str(number): name for number, name in enumerate(names.split())}
    texts, numbers, _ = zip(*(line.split("\t") for line in lines.splitlines()), strict=True)
    tags = [{name_of[number] for number in each.split(",")} for each in numbers]
    table = shuffled(tagged(about, texts, tags, is_neutral=[x == {"neutral"} for x in tags]))
    kept = evened(table, about, each=330, plain=400, is_plain=table.is_neutral)
    return _exact_repeats_dropped(planted(kept, about))


@_recipe
def articles(files: Files, about: PublicSet) -> Parts:
    sample = json.load(_stream(files))
    topics = [x.rstrip(".").split(" of ", 1)[1] for x in sample["reference_phi_predicate_strings"]]
    tags = [{topics[row.index(1)]} for row in sample["reference_phi_denotation"]]
    return _exact_repeats_dropped(planted(tagged(about, sample["texts"], tags), about))


@_recipe
def banking(files: Files, about: PublicSet) -> Parts:
    folds = sorted(files, key=lambda path: (len(path), path))  # fold2 comes before fold10
    messages = [message for path in folds for message in json.loads(files[path])]
    table = tagged(about, (x["text"] for x in messages), (x.get("intents", ()) for x in messages))
    return parts_of(planted(scrubbed(table), about))


@_recipe
def persuasion(files: Files, about: PublicSet) -> Parts:
    """The persuader's sentences."""
    units = pd.read_excel(_stream(files))
    units = units[units.er_label_1.notna()]
    table = scrubbed(
        tagged(about, units.Unit, map(set, units[["er_label_1", "er_label_2"]].values))
    )
    return parts_of(planted(scrubbed(evened(table, about, each=350, plain=700)), about))


@_recipe
def fallacies(files: Files, about: PublicSet) -> Parts:
    """By the source's older labels, which are finer, but for two that its newer ones correct."""
    rows = pd.read_csv(_stream(files))
    quiz = "|".join([*_QUIZ_WORDS, _QUIZ_PEOPLE, rf"^\W*(?:{'|'.join(_QUIZ_OPENINGS)})\b"])
    rows = rows[~rows.source_article.str.contains(quiz, case=False, na=True)]
    is_corrected = rows.updated_label.isin(["circular reasoning", "false dilemma"])
    names = rows.updated_label.where(is_corrected, rows.old_label.str.lower()).fillna("")
    by_text = names.groupby(rows.source_article).agg("\n".join)
    return parts_of(planted(scrubbed(tagged(about, by_text.index, by_text)), about))


@_recipe
def cancer(files: Files, about: PublicSet) -> Parts:
    names = sorted(path.removeprefix("labels/") for path in files if path.startswith("labels/"))
    texts, tags = ([files[f"{x}/{name}"].decode() for name in names] for x in ("text", "labels"))
    return parts_of(planted(scrubbed(tagged(about, texts, map(str.lower, tags))), about))


@_recipe
def twitter_financial(files: Files, about: PublicSet) -> Parts:
    """With the source's own split."""
    names = dict(enumerate(["bearish", "bullish", "neutral"]))
    train, test = (pd.read_csv(io.BytesIO(files[path])) for path in about.source.files)
    train, test = (shuffled(x.assign(label=x.label.map(names))) for x in (train, test))
    return train, test


def _quarter_tested(texts: pd.Series, labels: pd.Series) -> Parts:
    table = pd.DataFrame({"text": texts.str.strip(), "label": labels}).drop_duplicates("text")
    return parts_of(table, n_train=len(table), n_test=round(len(table) / 4))


@_recipe
def oum(files: Files, about: PublicSet) -> Parts:
    dialogues = pd.read_csv(_stream(files))
    return _quarter_tested(dialogues.conversation, dialogues.label)


@_recipe
def politeness(files: Files, about: PublicSet) -> Parts:
    requests = pd.read_csv(_stream(files))
    return _quarter_tested(requests.Request, requests["Normalized Score"].round(4))
