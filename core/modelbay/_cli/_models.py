"""`modelbay models`, and the real models behind a name."""

from modelbay._catalog import Entry, ModelCatalog, target_of

from ._output import show_json, show_table


def real_model(entry: Entry, name: str) -> str:
    return entry.target or target_of(entry.name, name)


def real_models(catalog: ModelCatalog, name: str) -> list[str]:
    """Each `provider:model` that a call to `name` can reach, the primary first. The catalog may have mistakes."""
    entries = {behind: catalog.find(behind) for behind in catalog.provider_names_behind(name)}
    models = (f"{entry.provider}:{real_model(entry, behind)}" for behind, entry in entries.items() if entry)
    return list(dict.fromkeys(models))


def list_models(catalog: ModelCatalog, as_json: bool) -> None:
    if as_json:
        show_json([_document(catalog, entry) for entry in catalog.entries])
        return
    rows = [
        (
            entry.name,
            entry.provider or entry.route or entry.kind,
            real_model(entry, entry.name) if entry.provider else ", ".join(entry.members),
            entry.owner,
            entry.retires,
        )
        for entry in catalog.entries
    ]
    show_table(("NAME", "VIA", "TARGET", "OWNER", "RETIRES"), rows)


def _document(catalog: ModelCatalog, entry: Entry) -> dict[str, object]:
    return {
        "name": entry.name,
        "kind": entry.kind,
        "provider": entry.provider,
        "target": entry.target,
        "members": entry.members,
        "models": real_models(catalog, entry.name),
        "owner": entry.owner,
        "tenant": entry.tenant,
        "retires": entry.retires and entry.retires.isoformat(),
    }
