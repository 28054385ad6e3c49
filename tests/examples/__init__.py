"""The examples' stories. tests/packaging/test_examples.py runs them, on Interlock as a user installs it."""

import pytest

pytest.register_assert_rewrite("examples.stories", "examples.terminal")
