"""The check of each case in the course praises every right fix, and no wrong one."""

import re
import runpy

import nbformat
import pytest

import workbench as wb
from tests.support.needs import FIXTURES, ROOT

CHECKS = runpy.run_path(str(ROOT / "notebooks/checks.py"))
INPUTS = {
    14: {"searches": 0},
    15: {"rounds": 0},
    16: {"article": (FIXTURES / "articles/new-mill.txt").read_text("utf-8")},
    17: {"producer": "Northloom", "tries": 0, "problem": ""},
}

# A fix is the texts to replace in the case's first cell.
APPEND = {'"facts": [fact]': '"facts": [*state.get("facts", []), fact]'}
REDUCE = {
    "list[str]": "Annotated[list[str], lambda a, b: a + b]",
    "import Ty": "import Annotated, Ty",
}
HEED = {'state["review"] == "approved"': 'state["review"]["approved"]'}
NEEDS = '{"summary": "article", "headline": "summary", "question": "headline"}[job]'
WITH_REASON = {"return task": "return task + '\\n' + problem"}
RIGHT = [
    (14, APPEND),
    (14, {**REDUCE, "Give the main figure": "State the key number"}),
    (14, {**APPEND, '"exports", "prices"': '"prices", "exports"'}),
    (14, {**REDUCE, '"exports", "prices", "demand"': '"jobs", "subsidies", "carbon"'}),
    (15, {**HEED, ">= 5": ">= 25"}),
    (15, {'"review": review': '"review": "approved" if review["approved"] else "rejected"'}),
    (15, {'== "approved"': '== {"approved": True}', ">= 5": ">= 4"}),
    (15, {**HEED, '"Write one short': "state.get('draft', '') + \" Write a better"}),
    (16, {"str(state)": f"'Text: ' + state[{NEEDS}]"}),
    (16, {"str(state)": "str(dict([list(state.items())[-1]]))"}),
    (16, {"str(state)": f"state[{NEEDS}].replace('SHARE THIS | Subscribe | Menu', '')"}),
    (17, WITH_REASON),
    (17, {"return task": "return task + problem.lower()"}),
    (17, {"return task": "return task + problem.replace('It must', ' Please')"}),
    (17, {"return task": "return [('system', problem), ('user', task)]"}),
    (17, {"return task": "return f'{task} {label!r} was refused: {problem}'"}),
    (17, {"return task": "return f'Rewrite this sentence: {label} {problem}'"}),
]
WRONG = [
    (14, {'"facts": [fact]': '"facts": [fact] * 3'}, "more than once"),
    (14, {**REDUCE, **APPEND}, "more than once"),
    (14, {'"facts": [fact]': '"facts": fact'}, "must be a list"),
    (
        14,
        {
            **REDUCE,
            'len(state["facts"]) >= 3 or state["searches"] >= 8': "len({*state['facts']}) > 2",
        },
        "needs a cap",
    ),
    (14, {">= 3 or": ">= 1 or"}, "three different facts"),
    (14, {">= 8": ">= 3"}, "kept 1"),
    (14, {**REDUCE, '["searches"] % 3': '["searches"] * 0'}, "more than once"),
    (14, {'"facts": [fact]': '"facts": ["a", "b", "c"]'}, "kept 0"),
    (14, {**REDUCE, ">= 3 or": ">= 30 or"}, "more than once"),
    (15, {'"review": review': '"review": "approved"'}, "stops at draft 1"),
    (
        15,
        {**HEED, "json.loads(llm.invoke(question, format=VERDICT).text)": "{'approved': 1}"},
        "never asked",
    ),
    (15, {**HEED, ' or state["rounds"] >= 5': ""}, "needs a cap"),
    (15, {">= 5": ">= 1"}, "stops at draft 1"),
    (15, {'state["review"] == "approved"': '"approved" in state["review"]'}, "stops at draft 1"),
    (15, {'state["review"] == "approved"': 'state["review"]["ok"]'}, "KeyError"),
    (16, {"str(state)": "str({k: v[:30] for k, v in state.items()})"}, "whole article"),
    (16, {"str(state)": f"state[{NEEDS}][:800]"}, "whole article"),
    (16, {"str(state)": f"state[{NEEDS}][:100_000]"}, "whole article"),
    (16, {"str(state)": f"state[{NEEDS}][-5_000:]"}, "whole article"),
    (16, {"str(state)": f"state[{NEEDS}][30 if job == 'summary' else 0 :]"}, "whole article"),
    (16, {"str(state)": f"state[{NEEDS}][: None if job == 'summary' else 500]"}, "whole summary"),
    (16, {"str(state)": f"state[{NEEDS}].split('\\n')[-1]"}, "whole article"),
    (16, {"str(state)": "str(state) if job == 'summary' else str(state)[-400:]"}, "carries"),
    (16, {"str(state)": "''"}, "whole article"),
    (16, {"str(state)": "state['article']"}, "whole summary"),
    (16, {"str(state)": "' '.join(state.values())"}, "still carries the article"),
    (16, {"str(state)": "' '.join(list(state.values())[1:] or state.values())"}, "the summary"),
    (16, {"str(state)": f"ARTICLE if job == 'summary' else state[{NEEDS}]"}, "whole article"),
    (16, {"str(state)": f"state[{NEEDS}] * 2"}, "has only"),
    (16, {"str(state)": "state[job]"}, "KeyError"),
    (16, {"str(state)": "None"}, "must return text"),
    (17, {'seaweed yarn."': 'Northloom yarn."'}, "not told why"),
    (17, {'name in state["label"]': "True"}, "not told why"),
    (17, {'name in state["label"]': 'name[:1] in state["label"]'}, "not told why"),
    (17, {"return task": "return task + ' Name Northloom.'"}, "not told why"),
    (17, {"return task": "return f'{task} Not this: {label}'"}, "not told why"),
    (17, {"return task": "return task + problem[:80]"}, "not told why"),
    (17, {"return task": "return task + problem[-80:]"}, "not told why"),
    (17, {"return task": "return problem"}, "nor its task"),
    (17, {"return task": "return ASK + problem"}, "nor its task"),
    (17, {"return task": "return task[:70] + problem"}, "nor its task"),
]


@pytest.fixture(autouse=True)
def course(monkeypatch, ollama):
    ollama.close()
    monkeypatch.chdir(ROOT / "notebooks")


def cells(case):
    (lesson,) = (ROOT / "notebooks").glob(f"{case}_*.ipynb")
    return [cell.source for cell in nbformat.read(lesson, 4).cells]


def fixed(case, fix):
    source, names = cells(case)[1], {"__name__": __name__}
    for old, new in fix.items():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    exec(source, names)
    return names


def solution(case):
    """The diff that the lesson shows, as a fix."""
    changes = re.findall(r"(?m)^-(.*)\n((?:\+.*\n)+)", cells(case)[-1])
    return {old: re.sub(r"(?m)^\+", "", new).rstrip() for old, new in changes}


@pytest.fixture
def verdict(capsys):
    def printed(case, fix):
        (call,) = (cell for cell in cells(case) if cell.startswith("check_"))
        exec(call, CHECKS | fixed(case, fix))
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize(("case", "fix"), RIGHT)
def test_a_right_fix_is_solved(verdict, case, fix):
    assert verdict(case, fix).startswith("Solved: ")


@pytest.mark.parametrize(("case", "fix", "reason"), WRONG)
def test_a_wrong_fix_is_told_why(verdict, case, fix, reason):
    said = verdict(case, fix)
    assert said.startswith("Not yet: ") and reason in said


@pytest.mark.parametrize("case", INPUTS)
def test_the_lessons_own_solution_is_solved_and_its_replies_are_recorded(verdict, case, tmp_path):
    assert verdict(case, {}).startswith("Not yet: ")
    assert verdict(case, solution(case)).startswith("Solved: ")
    with wb.Bench(tmp_path / "bench.db", recordings=FIXTURES / "recordings") as bench:
        run = bench.debug(fixed(case, solution(case))["graph"], INPUTS[case]).resume()
        assert set(run.calls.source) == {"recording"}


def test_an_unrecorded_prompt_with_no_server_gets_one_line_and_the_run(tmp_path, capsys):
    with wb.Bench(tmp_path / "bench.db", recordings=FIXTURES / "recordings") as bench:
        run = bench.debug(fixed(17, WITH_REASON)["graph"], INPUTS[17])
        assert CHECKS["run_to_end"](run) is run
    (line,) = capsys.readouterr().out.splitlines()
    assert "needs a live model" in line
