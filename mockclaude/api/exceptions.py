"""Our exceptions. Each is also the built-in one that a caller would expect.

MockClaudeError
    CheckFailed      an AssertionError: something fails the test. It is in `checks/report.py`
    InvalidValue     a ValueError: an argument, or a part of a file, cannot be used
        BadFile      a whole file cannot be used
    InvalidType      a TypeError
    NoPrice          a LookupError: a model's cost is not known. It is in `checks/cost.py`
    WrongState       a RuntimeError: the double cannot do that now
"""


class MockClaudeError(Exception):
    """The base of every exception that mockclaude raises.

    >>> with pytest.raises(MockClaudeError):
    ...     MockClaude(check="lenient")
    """

    __module__ = "mockclaude"


class InvalidValue(MockClaudeError, ValueError):
    """An argument, or a part of a file, that cannot be used."""


class InvalidType(MockClaudeError, TypeError):
    """An argument of the wrong type."""


class WrongState(MockClaudeError, RuntimeError):
    """Something that the double cannot do now, such as give a URL before it has a server."""
