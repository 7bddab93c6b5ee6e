"""The errors that featopt raises on purpose."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class FeatoptError(Exception):
    """A problem that the message explains, with its remedy where there is one."""


class InputError(FeatoptError, ValueError):
    """The data, a file or an argument cannot be used."""


class BudgetError(InputError):
    """A budget is too small for any result."""


class ModelError(FeatoptError, RuntimeError):
    """A model could not be loaded, reached or made to answer."""


class NoFeatureError(ModelError):
    """A search ended with no candidate that passed its checks."""


class UnreachableError(ModelError):
    """Nothing answers at a server's address."""


class RequestFailedError(ModelError):
    """A server fails on one request every time. Other requests may still succeed."""


class ContextFullError(RequestFailedError):
    """A server's context stays full. The prompt may be too long, or others may be filling it."""


class BadReplyError(ModelError):
    """One reply was cut short or broke its schema. Other requests may still succeed."""


class NoLogprobsError(ModelError):
    """A server refuses or ignores a request for logprobs."""


class ThinkingError(ModelError):
    """A model's first token is not its answer."""


class PromptTooLongError(ModelError):
    """A prompt and the room for its reply exceed the model's context window."""


def first_problem(error: "ValidationError") -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, problem['loc']))}: {message}" if problem["loc"] else message
