"""The errors that this package raises. Each message is complete without a traceback."""

from airflow_skew.model.text import Text, verbatim

# The causes of findings that say "not measured", and nothing of skew.
UNMEASURED = ("not_measured", "incomplete_evidence")


class SkewError(Exception):
    """Something could not be measured. The message may be a `Text`, which a report keeps whole."""

    @property
    def text(self) -> Text:
        message = next(iter(self.args), None)
        return message if isinstance(message, Text) else verbatim(super().__str__())

    def __str__(self) -> str:
        return self.text.en


class InputError(SkewError, ValueError):
    """An argument or a file is wrong, so trying again cannot help."""


class UnavailableError(SkewError):
    """A server or a cluster did not answer; trying again may help."""
