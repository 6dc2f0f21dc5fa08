"""What is known of the servers of these protocols and of their models. The facts are in profiles.toml."""

from pathlib import Path

from modelbay.wire import Profile, ProfileTable


class FamilyProfile(Profile, frozen=True, kw_only=True):
    """The fields that an entry's `profile` may set, besides those of every provider.

    Attributes:
        embedding_base64: Whether the server can send vectors as base64, which is far quicker to read.
    """

    embedding_base64: bool = True


PROFILES = ProfileTable(FamilyProfile, Path(__file__).with_name("profiles.toml"))
