"""The error that users are meant to read."""


class UserError(Exception):
    """A mistake in the user's input. Its text is one line that names the cause and the fix."""
