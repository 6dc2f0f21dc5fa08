extends: base.yaml
providers:
  vertex:
    opts: {project: acme-support-prod}
