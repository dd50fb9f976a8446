"""Bringing a lab's params and claims from the forms of release 0.1.0 to today's."""

from lmlab.core.files import Json


def migrate(params: Json, claims: Json) -> None:
    """Rewrite both in place. Today's forms are left as they are."""
