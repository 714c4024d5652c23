"""The checks of the four cases. You need not read them to solve one.

A check is a test of your graph. It swaps the model for a scripted one, gives the graph an input
that the notebook does not show, and watches what is sent and kept. So it needs no server, and the
wording of your prompts is up to you.
"""

import json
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
    def said(graph):
        try:
            print(f"Solved: {check(graph)}")
        except NotYet as reason:
            print(f"Not yet: {reason}")

    return said


class Trial:
    """One run of a graph, with `script(prompt, wants_json)` in place of every ChatOllama."""

    def __init__(self, graph, given, script, occasion=""):
        self.prompts, self.replies = [], []

        def invoke(model, messages, config=None, **options):
            listed = [messages] if isinstance(messages, str) else messages
            prompt = "\n".join(message.text for message in convert_to_messages(listed))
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


# Made up, as are the replies. It is longer than the lesson's, so no cut that fits that one passes.
ARTICLE = [
    "Brinethread opened a laboratory at Cape Orrin on Friday, after two years of planning.",
    "The building cost $12 million, and has room for 45 chemists and their instruments.",
    "Its first task is a dressing for burns, which three hospitals will try next winter.",
    "The town gave the land for nothing, in return for 20 places a year for apprentices.",
    "Fishing crews had feared for the bay, so all waste water will be taken away by road.",
    "The company will decide in June whether its head office should move there as well.",
    "Two rival mills have asked to rent benches, though no price has been agreed with either.",
    "A bus will run from the harbour every hour, paid for by the company until the spring.",
    "The old net loft beside the site is to become a canteen that is open to the public.",
    "Teachers at the college hope that the work will keep more of their students on the coast.",
    "Visitors can see the building on the first Saturday of each month, if they book ahead.",
]
LINES = {
    "summary": "Brinethread has opened a laboratory that will work on dressings for burns.",
    "headline": "New laboratory takes aim at burns",
    "question": "Can seaweed help to heal a burn?",
}
MENU = "SHARE THIS | Subscribe | Menu"


def _has_a_task(prompt):
    for text in (MENU, *ARTICLE, *LINES.values()):
        prompt = prompt.replace(text, "")
    return any(map(str.isalpha, prompt))


@verdict
def check_prompts(graph):
    lines = iter(LINES.values())
    given = {"article": f"{MENU}\n\n{' '.join(ARTICLE)}"}
    trial = Trial(graph, given, lambda prompt, wants_json: next(lines, ""))
    expect(len(trial.prompts) == 3, f"three jobs need three calls, not {len(trial.prompts)}.")
    prompts = dict(zip(LINES, trial.prompts, strict=True))
    needs = {"summary": ARTICLE, "headline": [LINES["summary"]], "question": [LINES["headline"]]}
    for job, source in zip(LINES, ("article", "summary", "headline"), strict=True):
        has_it_all = all(part in prompts[job] for part in needs[job])
        expect(has_it_all, f"the {job} is written without seeing the whole {source}.")
        expect(_has_a_task(prompts[job]), f"the prompt for the {job} does not say what to write.")
        expect(trial.output.get(job) == LINES[job], f"the {job} is not what the model wrote.")
    for job in ("headline", "question"):
        has_article = any(sentence[:40] in prompts[job] for sentence in ARTICLE)
        expect(not has_article, f"the prompt for the {job} still carries the article.")
    sent, most = len("".join(trial.prompts)), 2 * len(given["article"])
    expect(sent <= most, f"the prompts have {sent:,} characters, and {most:,} are enough.")
    return "each job sees all that it needs, and the article is read once."


@verdict
def check_retry(graph):
    given = {"producer": "Saltspindle", "tries": 0, "problem": ""}
    good, bad = "Saltspindle yarn, soft as sea foam.", "Yarn as soft as sea foam."
    trial = Trial(graph, given, lambda prompt, _: good if "saltspindle" in prompt.lower() else bad)
    expect(trial.prompts, "the model is never asked for a label.")
    expect(trial.replies[0] == bad, "the first prompt was changed. Fix the retry, and only that.")
    expect(len(trial.prompts) > 1, "a label that lacks the producer's name is not tried again.")
    expect(trial.replies[1] == good, "the second try is not told why the first failed.")
    expect("label" in trial.prompts[1].lower(), "the second try is not told its task.")
    expect(trial.output.get("label") == good, "the label is not the one that passed.")
    expect(len(trial.prompts) == 2, "it tries again after a label has passed.")
    Trial(graph, given, lambda prompt, _: bad, "when the model never gets it right, ")
    return "the second try is told what was wrong, and mends it."
