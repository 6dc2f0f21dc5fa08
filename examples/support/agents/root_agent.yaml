name: router
description: Decides whether a support ticket needs solving or only summing up.
model: fast
instruction: |
  You sort support tickets. Reply with one word:
  resolver, if the customer needs help with a problem;
  summariser, if the ticket only needs to be noted.
sub_agents:
  - config_path: resolver.yaml
  - config_path: summariser.yaml
