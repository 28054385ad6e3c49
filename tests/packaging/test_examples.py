"""The examples work as their READMEs say, outside the checkout and with no extra installed."""

import pytest
from examples.stories import STORIES

pytestmark = pytest.mark.timeout(900)  # The first to ask for an installation builds the console.


@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.__name__)
@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_an_example_does_what_its_readme_says(source, story, request, tmp_path):
    story(request.getfixturevalue(source), tmp_path)
