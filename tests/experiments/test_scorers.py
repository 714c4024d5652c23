import pytest
from pydantic import BaseModel

from workbench import scorers


class Count(BaseModel):
    count: int


FACTS = [{"id": 1, "claim": "Sales were 1,200.", "quote": ""}]


@pytest.mark.parametrize(
    ("scorer", "good", "bad"),
    [
        (scorers.sections_complete("Sales"), "## sales\nUp.", "## Sales\n## Jobs\nUp."),
        (scorers.numbers_consistent(), "Sales were 1200 [1].", "Sales were 1,300 [1]."),
        (scorers.citations_valid(), "Up [1].", "Up [1][2]."),
        (scorers.format_valid(Count, "report"), '{"count": 1}', '{"count": 1'),
        (scorers.exact_label("report", "label"), " Billing", "billing error"),
    ],
)
def test_a_scorer_tells_good_from_bad(scorer, good, bad):
    outputs = [{"report": report, "facts": FACTS} for report in (good, bad)]
    assert [scorer(output, {"label": "billing"}) for output in outputs] == [True, False]
