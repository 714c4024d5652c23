"""The checks of the four cases. You need not read them to solve one.

A check of a graph swaps the model for a scripted one, and watches what is sent and kept. A check of
a function calls it on inputs that the notebook does not show. Neither needs a server, and the
wording of your prompts is up to you. All the texts here are made up.
"""

import json
import re
from functools import wraps
from unittest.mock import patch

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_ollama import ChatOllama
from langgraph.errors import GraphRecursionError

import workbench as wb
from workbench.agents import Corpus

MOST_STEPS = 200


def run_to_end(run):
    """`run.resume()`. If that needs a model and none answers, say so and show the run as it is."""
    try:
        run.resume()
    except wb.ModelError as error:
        print("This prompt is not recorded, so it needs a live model.", *str(error).split())
    return run


class NotYet(Exception):
    pass


def expect(holds, otherwise):
    if not holds:
        raise NotYet(otherwise)


def verdict(check):
    @wraps(check)
    def said(handed_in):
        try:
            print(f"Solved: {check(handed_in)}")
        except NotYet as reason:
            print(f"Not yet: {reason}")

    return said


def text_of(prompt):
    """A prompt is a text, or a list of messages."""
    listed = [prompt] if isinstance(prompt, str) else prompt
    return "\n".join(message.text for message in convert_to_messages(listed))


class Trial:
    """One run of a graph, with `script(prompt, wants_json)` in place of every ChatOllama."""

    def __init__(self, graph, given, script, occasion=""):
        self.prompts, self.replies = [], []

        def invoke(model, messages, config=None, **options):
            prompt = text_of(messages)
            wants_json = bool(options.get("format") or model.format) or "JSON" in prompt
            self.prompts.append(prompt)
            self.replies.append(script(prompt, wants_json))
            return AIMessage(self.replies[-1], response_metadata={"done_reason": "stop"})

        limit = {"recursion_limit": MOST_STEPS}
        with patch.object(ChatOllama, "invoke", invoke):
            try:
                self.output = graph.invoke(given, limit)
            except GraphRecursionError:
                reason = f"the loop is still going after {MOST_STEPS} steps. It needs a cap."
                raise NotYet(occasion + reason) from None
            except Exception as error:
                raise NotYet(f"{occasion}the graph raised {error!r}.") from None


@verdict
def check_search(graph):
    corpus, findings = Corpus("../fixtures/corpus/en"), {}
    passages = [each.text for source in corpus.sources for each in corpus.passages(source)]

    def script(prompt, wants_json):
        """The same passage gives the same fact, however the question is worded."""
        shown = tuple(passage for passage in passages if passage in prompt)
        return findings.setdefault(shown or prompt, f"Finding {len(findings) + 1}.")

    trial = Trial(graph, {"searches": 0}, script)
    facts, searches = trial.output.get("facts", []), len(trial.replies)
    expect(searches, "the model is never asked for a fact.")
    expect(not isinstance(facts, str), "`facts` is one text, and must be a list of them.")
    kept = {reply for reply in trial.replies if any(reply in str(fact) for fact in facts)}
    found = len(set(trial.replies))
    expect(len(kept) == found, f"{searches} searches found {found} facts, and it kept {len(kept)}.")
    expect(len(facts) == len(kept), "some facts are in the list more than once.")
    expect(len(kept) >= 3, f"it needs three different facts, and stopped with {len(kept)}.")
    expect(searches == 3, f"it had its three facts, and went on to {searches} searches.")
    Trial(graph, {"searches": 0}, lambda *_: "Finding 1.", "when every search finds the same, ")
    return "three searches, and three different facts."


def _reviewed(graph, approves, occasion):
    """The slogans written for a reviewer who `approves` only that draft, and the one kept."""
    slogans, reviewed = [], set()

    def script(prompt, wants_json):
        if slogans and slogans[-1] in prompt and slogans[-1] not in reviewed:
            reviewed.add(slogans[-1])
            approved = len(slogans) == approves
            if wants_json:
                return json.dumps({"approved": approved})
            return "approved" if approved else "rejected"
        slogans.append(f"Spun by tide number {len(slogans) + 1}.")
        return slogans[-1]

    output = Trial(graph, {"rounds": 0}, script, occasion).output
    expect(reviewed, "the model is never asked to review the draft.")
    return slogans, output.get("draft")


@verdict
def check_approval(graph):
    for approves in (1, 3):
        occasion = f"when the model approves draft {approves} and none before it, "
        slogans, kept = _reviewed(graph, approves, occasion)
        expect(len(slogans) == approves, f"{occasion}the writer stops at draft {len(slogans)}.")
        expect(kept == slogans[-1], f"{occasion}that draft is not the one that is kept.")
    _reviewed(graph, None, "when the model never approves, ")
    return "an approval ends the loop, a rejection sends the draft back, and there is a cap."


def _returned(function, *arguments):
    try:
        result = function(*arguments)
    except Exception as error:
        raise NotYet(f"your function raised {error!r}.") from None
    try:
        return text_of(result)
    except (TypeError, ValueError, NotImplementedError):
        raise NotYet(f"your function must return text, and returned {result!r:.60}.") from None


def _says(text, part):
    """Whether it has those words in that order, whatever their case and punctuation."""
    text, part = (" ".join(re.findall(r"\w+", each.casefold())) for each in (text, part))
    return part in text


MENU = "SHARE THIS | Subscribe | Menu"
ROOM = 150  # characters, for words of your own around a text
SOURCES = {"summary": "article", "headline": "summary", "question": "headline"}
# Each field is a list of its sentences. In the last page, even the headline is longer than the
# first page's article, so no cut by length suits them all.
PAGES = [
    {
        "article": ["Brinethread opened a laboratory on Friday."],
        "summary": ["There is a new place for research."],
        "headline": ["Chemists move in"],
    },
    {
        "article": [MENU, "Storms closed the harbour.", "No kelp was landed for nine days."],
        "summary": ["Bad weather stopped the harvest.", "It lasted over a week."],
        "headline": ["Gales halt boats"],
    },
    {
        "article": [f"Farm {n} landed {n * 7} tonnes of kelp this year." for n in range(1, 3000)],
        "summary": [f"District {n} did better than before." for n in range(1, 60)],
        "headline": [f"Record number {n} falls." for n in range(1, 20)],
    },
]


@verdict
def check_context(context):
    for page in PAGES:
        state = {}
        for job, source in SOURCES.items():
            state[source] = ("\n\n" if source == "article" else " ").join(page[source])
            returned = _returned(context, job, dict(state))
            text = returned.replace("\\n", "\n")  # as `str` of a dict writes it
            needed = " ".join(each for each in page[source] if each != MENU)
            size = f"{len(state[source]):,} characters"
            expect(_says(text, needed), f"the {job} does not get the whole {source}, of {size}.")
            for other in (name for name in state if name != source):
                carried = any(each in text for each in page[other])
                expect(not carried, f"the text for the {job} still carries the {other}.")
            expect(
                len(text) <= len(state[source]) + ROOM,
                f"the {job} gets {len(text):,} characters, and its {source} has only {size}.",
            )
    return "each job gets all that it needs, and the article is read once."


# A task, the label that was refused, the problem, and what a retry must pass on of that problem.
REFUSALS = [
    (
        "Write one short sentence for the label on a ball of seaweed yarn.",
        "Soft as sea foam.",
        "It must include the name Saltspindle.",
        ["Saltspindle"],
    ),
    ("Name this dye.", "The deep green of a winter tide", "Use 2 words.", ["2 words"]),
    (
        "Write the care label for a jumper of kelp fibre and wool, for shops in three countries. "
        "Be polite, and say how to wash it, how to dry it and how to store it over the summer.",
        "Boil it for an hour, wring it out hard, and hang it up in the sun until it is quite dry.",
        "Boiling ruins the fibre. It must give 30 degrees as the limit, and it must not promise "
        "that the colour lasts. It must also end with the address of the mill at Cape Orrin.",
        ["Boiling ruins", "30 degrees", "colour lasts", "Cape Orrin"],
    ),
]


@verdict
def check_retry(ask_again):
    for task, label, problem, points in REFUSALS:
        prompt = _returned(ask_again, task, label, problem)
        is_told = all(_says(prompt, point) for point in points)
        expect(is_told, f"the second try is not told why the first failed: {problem!r}")
        has_work = _says(prompt, task) or _says(prompt, label)
        expect(has_work, f"the second try gets neither the label to mend nor its task: {task!r}")
    return "the second try is told what to write, and what was wrong."
