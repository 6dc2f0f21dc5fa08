import pytest

import modelbay
from support import acme


@pytest.fixture
def boot_acme(boot):
    """`boot`, with the made-up provider `acme` available."""
    return lambda catalog, plugins=None, **options: boot(catalog, plugins={"acme": acme, **(plugins or {})}, **options)


@pytest.fixture
def acme_llm(boot_acme, vendor):
    """Makes a model that talks to `vendor`, with the given entry keys."""
    return lambda **keys: boot_acme([acme.entry(vendor, **keys)]).get("fast")


@pytest.fixture
def problems(boot_acme):
    """The problems of a catalog that must fail."""

    def problems(catalog, **options):
        with pytest.raises(modelbay.CatalogError) as caught:
            boot_acme(catalog, **options)
        return caught.value.problems

    return problems
