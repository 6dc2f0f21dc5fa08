# The repository's own catalog, with the gateway permitted. It has no keys, so the gateway makes one and prints it.
extends: ../../catalog.yaml
plugins: [gateway]
