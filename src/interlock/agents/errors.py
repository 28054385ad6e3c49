"""The ways in which an agent fails. The `code` becomes its execution's reason."""

from ..core.errors import InterlockError, Transient

MAX_RETRY_AFTER_SECONDS = 86_400.0


class ModelError(InterlockError):
    """The model gave no usable reply."""

    code = "model_error"


class ModelUnavailable(ModelError, Transient):
    """A rate limit, an outage or a reply that was cut off. The call is tried again."""


class ContextOverflow(ModelError):
    """The conversation does not fit the model's context window."""

    code = "context_overflow"


class Blocked(InterlockError):
    """A guard refused the turn's prompt, or a reply of the model."""

    code = "blocked"


class InvalidOutput(InterlockError):
    """The model kept ending its turn without an output of the agent's type."""

    code = "invalid_output"


class IterationLimit(InterlockError):
    """The agent used all of its model calls and had not finished."""

    code = "iteration_limit"
